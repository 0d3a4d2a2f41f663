// The processes that have a host.
#pragma once

#include "base/vector.h"
#include "client/inject/inject.h"

struct hosted {
	pid_t pid;
	char name[256]; // its program's base name
	struct host_facts facts;
};

typedef VECTOR(struct hosted) hosted_list;

// If the pid is that of a command that waits for its program, this is about the program.
bool hosted_find(pid_t pid, struct hosted *hosted_ret, struct error *err);
// Those that the user may look at. A name is a file's, or that of the link which it was run by; NULL is any.
void hosted_named(const char *name, hosted_list *list);

// The error's number is ESRCH if there is no such process, and ENOENT if it has no host.
bool nudge_process(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err);
// Tries them all, counts those that took the nudge, and fails if one did not.
bool nudge_named(const char *name, uint32_t client, uint64_t argument, unsigned timeout_ms, int *count_ret,
		 struct error *err);
