// An engine keeps hold of the program while it runs: by patching it, or by running it from the code cache.
#pragma once

#include "client/host/modules.h"
#include "client/host/sites.h"
#include "client/host/world.h"
#include "dr_api.h"

// All are called under host_lock(), but for `enter`.
struct engine {
	const char *name;
	// Before any thread is taken in; again after each `stop`.
	bool (*start)(struct error *err);
	// With the other threads stopped, as world_do()'s work: has them go on under the engine, or
	// natively. The second returns false if a thread must first run on a little.
	void (*take_in)(struct stopped_process *others);
	bool (*let_out)(struct stopped_process *others);
	// Or NULL: whether a stopped thread is in the midst of something, and must run on before it can be
	// let out.
	bool (*is_busy)(const struct tracee *tracee);
	// After all have been let out.
	void (*stop)(void);
	// The calling thread goes on in the program with these registers, and its vector registers as they
	// are. %fs is the program's.
	__attribute__((noreturn)) void (*enter)(const dr_mcontext_t *context);

	// Or NULL: before the exit events, and like them without the lock.
	void (*ending)(void);
	// Or NULL: in the child of a fork, which has one thread.
	void (*forked)(void);
	void (*module_loaded)(struct loaded_module *module);
	void (*module_unloading)(struct loaded_module *module);
	// Why the site cannot have what its `wants` say, or NULL. It takes effect by the next `commit`.
	const char *(*arm)(struct site *site);
	bool (*commit)(struct error *err);
	// Or NULL: fills in what it counts of a dr_stats_t.
	void (*count)(dr_stats_t *stats);
	// For --stats: `key: value` lines, to be freed.
	char *(*statistics)(void);
};
