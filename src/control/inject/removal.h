// Takes the probes out of a process: every byte of code, every signal handler, all memory but the agent's
// own. All that is needed is read from the process, so it also serves after a controller that was killed.
#pragma once

#include "control/inject/link.h"

// A thread that waits in a system call's hook and is to make the call again, unhooked.
struct abandoned_hook {
	pid_t tid;
	uint64_t registers, return_address;
};

// Fails with EAGAIN if threads stay in the agent, as when they wait for the controller. `abandoned` may be
// NULL.
bool remove_probes(const struct link *link, const struct abandoned_hook *abandoned, struct error *err);
bool remove_from_stopped(const struct link *link, struct stopped_process *stopped, struct error *err);
// Lets threads run that have yet to finish with what an earlier controller gave them, or with a stub.
bool await_outside_agent(const struct link *link, struct stopped_process *stopped, struct error *err);

// What a controller leaves that is killed before the agent has started: descriptors, and the resume code.
bool has_leftovers(const struct link *link);
bool remove_leftovers(const struct link *link, struct error *err);
