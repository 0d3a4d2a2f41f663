// All that the host and its engines ask of the folders above them. client/lifecycle/ fills this in.
#pragma once

#include "client/host/core/thread.h"
#include "client/host/modules.h"

// None is called under host_lock(), unless that is said.
struct upcalls {
	// At a start or an exit, one thread may run these for the others.
	void (*thread_begin)(struct host_thread *thread);
	void (*thread_end)(struct host_thread *thread);
	// All of its segments are mapped, and unless it was there before the host, none of its code has run.
	void (*module_loaded)(struct loaded_module *module);
	void (*module_unloading)(struct loaded_module *module);
	// False if that client takes no nudges.
	bool (*nudge)(struct host_thread *thread, client_id_t client, uint64_t argument);
	// Under host_lock(): the thread will never free its locks, or those that it took in its current hit.
	void (*locks_abandoned)(struct host_thread *thread, bool is_only_of_hit);
	// Under host_lock(): a site is about to get an action.
	void (*action_coming)(void);
	// Runs the exit events, and flushes the clients' streams. It keeps the vector registers.
	void (*process_ending)(void);
	// One of the dr_app_ routines, which must run natively and then go back by the engine's `enter`. This
	// uses general registers only.
	bool (*is_app_call)(uint64_t address);
};
