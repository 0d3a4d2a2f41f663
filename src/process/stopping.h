// All the threads of a process, held by ptrace. The rules of process/tracee.h apply.
#pragma once

#include "process/tracee.h"

struct stopped_process {
	pid_t pid;
	VECTOR(struct tracee) threads;
	bool (*spares)(pid_t tid); // or NULL: threads to leave running
};

// Stops every thread that is not stopped yet, new ones included. On failure the caller still releases.
bool process_stop(struct stopped_process *process, struct error *err);
// Runs all threads that were sent at once, until each has made the system call before `end`, and settles
// them.
bool process_await_sent(struct stopped_process *process, uint64_t end, struct error *err);
// Lets the threads that `wants_to_run` run for a moment, and stops them again. `count_ret` is how many did.
bool process_nudge(struct stopped_process *process, bool (*wants_to_run)(void *user, struct tracee *tracee),
		   void *user, size_t *count_ret, struct error *err);
void process_release_one(struct stopped_process *process, pid_t tid);
void process_release(struct stopped_process *process);

#define scoped_stop __attribute__((cleanup(process_release))) struct stopped_process
