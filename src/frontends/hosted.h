// The processes that have a host.
#pragma once

#include "client/inject/inject.h"

// Its program's base name, to be freed; or NULL if there is no such process.
char *process_name(pid_t pid);
// By that name, or by that of the link or script which it was run by.
bool process_goes_by(pid_t pid, const char *name);

// If the pid is that of a command that waits for its program, this gives the program. On a failure, the
// error's number is ESRCH if there is no such process, and ENOENT if it has no host.
bool hosted_find(pid_t pid, pid_t *hosted_ret, struct error *err);

// Fails like hosted_find() and host_nudge().
bool nudge_process(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err);
// NULL is any name. Tries them all, counts those that took the nudge, and fails if one did not.
bool nudge_named(const char *name, uint32_t client, uint64_t argument, unsigned timeout_ms, int *count_ret,
		 struct error *err);
