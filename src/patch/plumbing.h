// What the agent needs patched in a module whatever is probed there: system calls, and guards on the
// functions that a replaced return address would mislead.
#pragma once

#include "patch/glue.h"

enum module_role { ROLE_LIBRARY, ROLE_LOADER, ROLE_STATIC_PROGRAM };

enum guard { GUARD_NONE, GUARD_FIND_OBJECT, GUARD_ITERATE_OBJECTS, GUARD_RETURN_ADDRESS, GUARD_PREEMPTION };

enum module_role role_of_program(const struct module *program);
// Whether unwinders can be led past a replaced return address.
bool may_replace_return(struct module *module, enum module_role role);
// This one takes a stub's return address for the place to store one, and faults.
bool is_hostile_unwinder(const struct module *module);

// System calls that matter only to some.
enum plumbing_wishes {
	PLUMB_EXIT = 1,     // exit_group
	PLUMB_CLOSE = 2,    // a loader's, which follows the mapping of a module's data
	PLUMB_IDENTITY = 4, // setuid and its kin
	PLUMB_ALL = 7,
};

void plumbing_find_syscalls(struct planner *planner, enum module_role role, enum plumbing_wishes wishes,
			    syscall_sites *sites);
// Takes out those that must not be patched.
void plumbing_spare_syscalls(syscall_sites *sites);

typedef void guard_visitor(void *user, const struct function *function, enum guard guard);

void plumbing_find_guards(struct module *module, enum module_role role, bool probes_returns,
			  guard_visitor *visit, void *user);
void guard_wish(enum guard guard, struct plan_wishes *wishes);
// The guard, or none if the plan does not allow it.
enum guard guard_as_planned(enum guard guard, const struct function_plan *plan);
// Whether the function is its arena's keystone: see protocol/arena.h.
bool guard_is_keystone(enum guard guard, const struct function_plan *plan);
// At an entry it comes before the probes, and at an exit after them. `hooks` is indexed by enum agent_hook.
void guard_emit(enum guard guard, struct trampolines *out, const struct patch_point *at,
		const struct callee *hooks);
