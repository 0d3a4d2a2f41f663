// Processes that Stylet did not start: whether one can be probed, whether it is, and ending that.
#pragma once

#include "process/procfs.h"

// Fails with the cause and the way out. Cleans up after an earlier Stylet that was killed.
bool attach_check(pid_t pid, bool allow_seccomp, struct error *err);

struct probing {
	bool is_probed;
	pid_t controller; // 0 if it has died; as the process has it, so for display only
};

bool probing_of(pid_t pid, struct probing *probing_ret, struct error *err);

// Ends the run that probes the process, if there still is one, and sees that the probes are out.
bool detach_process(pid_t pid, struct error *err);
