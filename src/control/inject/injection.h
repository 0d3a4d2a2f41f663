// Puts the agent and the probes into a stopped process.
#pragma once

#include "control/inject/placement.h"

struct injection {
	struct subjects *subjects;
	const struct run_memory *memory;
	struct stopped_process *stopped;
	uint32_t process_number;
	bool is_fresh;                         // stopped at an exec, so nothing has run yet
	const struct seccomp_filters *filters; // inherited over that exec, or NULL
	const struct former_program *former;   // or NULL

	// Filled in. The link's pid and memory are the caller's to set.
	struct link link;
	uint64_t script;
	const struct module_file *program;
	bool knows_tids; // its threads go by the ids that we see
};

// After a failure the process is as it was, but for an agent that does nothing.
bool inject(struct injection *injection, struct error *err);
