// Applies plans to the process that makes them, with points that count. For one thread only.
//
// The points take every liberty that a plan allows: they overwrite the red zone and any flags said to be
// dead, and replace return addresses. A wrong promise therefore breaks the program.
#pragma once

#include "patch/plan/plan.h"

struct live_counts {
	uint64_t entries, returns, syscalls, instructions;
};

struct live_module {
	struct module *module;
	struct planner *planner;
	struct trampolines out;
	struct live_counts *counts; // in the order in which plans were added
	VECTOR(const struct function_plan *) plans;
};

// Loads a library, and returns an address in it.
const void *live_library(const char *name);
// Opens the loaded module that holds an address. These functions abort if they fail.
void live_open(struct live_module *live, const void *address);
void live_close(struct live_module *live);
struct live_counts *live_add(struct live_module *live, const struct function_plan *plan);
// Appends the start of each instruction from a function's start to its end, padding included.
void live_instructions(struct live_module *live, const struct function *function, address_list *addresses);
void live_apply(struct live_module *live);

// Runs a function in a child process. Returns its result, or 128 plus the signal that ended it.
int run_in_child(int (*function)(const void *argument), const void *argument);
