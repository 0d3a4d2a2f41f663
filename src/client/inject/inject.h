// Puts a host into a process, and talks to one from outside. All front ends use this, and so does a host that
// follows an exec.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct host_order {
	const char *root;          // of the installation; absolute
	const char *options;       // in the form of DYNAMORIO_OPTIONS, with the clients
	const char *config_folder; // where children's configuration files are sought, or ""
	// The process ends with this if the host or a client cannot start. With 0 it warns and runs natively.
	int failure_status;
	pid_t ptracer; // at an exec: the process's own choice with PR_SET_PTRACER, or 0
};

struct injector;

// Starts a helper that puts the host into the program which the calling thread is about to exec, and then
// goes. The program never sees it. The environment is not used.
struct injector *inject_at_exec(const struct host_order *order, struct error *err);
// Whether an injector is waiting for the calling thread's exec.
bool inject_is_under_way(void);
// For an exec that failed.
void inject_cancel(struct injector *injector);

// These return once the work is done.
bool host_attach(pid_t pid, const struct host_order *order, struct error *err);
bool host_detach(pid_t pid, struct error *err);
// Fails if the process has no host, or no such client that takes nudges. 0 ms is no limit; past one, the
// error's number is ETIMEDOUT.
bool host_nudge(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err);

struct host_facts {
	char engine[16];
	char clients[256]; // their base names, as far as they fit
};

// False if the process has no host, or cannot be looked at.
bool host_describe(pid_t pid, struct host_facts *facts_ret);
