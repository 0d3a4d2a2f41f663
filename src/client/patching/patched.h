// What the patch engine has planned in each module, and what of that is in place.
#pragma once

#include "client/host/sites.h"
#include "client/host/world.h"
#include "patch/arena.h"
#include "patch/plumbing.h"

// A branch from a trampoline back to the module.
struct exit {
	uint64_t distance_at, target;
};

struct patched_function {
	const struct function *function;
	const struct function_plan *plan;
	enum guard guard;
	const struct syscall_site *syscalls;
	size_t syscall_count;
	struct site *entry;          // or NULL
	VECTOR(struct site *) inner; // by address
	enum site_wants entry_wants; // as planned
	// Of all the trampolines that it has had: a thread may stay in an old one for any time.
	VECTOR(struct exit) exits;
	bool is_changed, is_built;
};

struct exit_change {
	uint64_t at;
	int32_t distance;
};

// One commit's trampolines for one module. They stay until the module goes.
struct batch {
	struct arena arena; // without the edits that a later batch has replaced
	uint64_t size;
	bool is_applied;
	VECTOR(struct arena) replaced; // edits to undo first
	VECTOR(struct exit_change) exit_changes;
};

// A site outside any known function has one to itself, with no planner.
struct patched_module {
	const char *name;
	uint64_t start, end, bias;
	struct module *file;
	struct planner *planner;
	enum module_role role;
	bool is_fresh;     // none of its code has run
	uint64_t keystone; // see protocol/arena.h
	syscall_sites syscalls;
	struct htab *by_function;
	VECTOR(struct patched_function *) changed;
	VECTOR(struct batch) batches;
	struct loose_plan *loose;
};

typedef VECTOR(struct patched_module *) patched_modules;

// plans.c

struct patched_module *patched_module_create(struct loaded_module *module);
struct patched_module *patched_module_create_loose(struct site *site, const char **obstacle_ret);
void patched_module_destroy(struct patched_module *patched);
// The function that a site would be planned with, or NULL.
const struct function *patched_module_function_for(struct patched_module *patched, const struct site *site);
const char *patched_module_arm(struct patched_module *module, const struct function *function,
			       struct site *site);

// batches.c

// Builds, maps and writes a batch for the functions that have changed.
bool batch_build(struct patched_module *patched, struct error *err);
void batch_free(struct batch *batch);

// edits.c

// `others` are stopped, or NULL if none can be running the code.
bool edits_make(struct patched_module *patched, struct stopped_process *others, struct error *err);
// With other threads running. It cannot replace edits.
bool edits_make_as_traps(struct patched_module *patched, struct error *err);
void edits_take_out(struct patched_module *patched, struct stopped_process *others);
bool edits_hold_thread(const struct patched_module *patched, const struct tracee *tracee);
// Whether the bytes are the file's, but for edits of ours.
bool edits_explain(const struct patched_module *patched, uint64_t address, const uint8_t *expected,
		   size_t size);
