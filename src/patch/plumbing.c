#include "patch/plumbing.h"

#include <string.h>

#include "protocol/hooked_calls.h"

static const struct {
	const char *symbol;
	enum guard guard;
} guarded[] = {
	{ "_dl_find_object", GUARD_FIND_OBJECT }, { "dl_iterate_phdr", GUARD_ITERATE_OBJECTS },
	{ "dlopen", GUARD_RETURN_ADDRESS },       { "dlmopen", GUARD_RETURN_ADDRESS },
	{ "dlsym", GUARD_RETURN_ADDRESS },        { "dlvsym", GUARD_RETURN_ADDRESS },
};

enum module_role role_of_program(const struct module *program)
{
	return module_facts(program)->interpreter ? ROLE_LIBRARY : ROLE_STATIC_PROGRAM;
}

// A program with a loader, and any library, has a C library whose functions for unwinders can be found by
// name.
bool may_replace_return(struct module *module, enum module_role role)
{
	return role != ROLE_STATIC_PROGRAM || module_facts(module)->soname ||
	       !module_has_personality(module) || module_find(module, "_dl_find_object") ||
	       module_find(module, "dl_iterate_phdr");
}

bool is_hostile_unwinder(const struct module *module)
{
	const char *soname = module_facts(module)->soname;
	return soname && strcmp(soname, "libunwind.so.8") == 0;
}

static bool is_wanted(int64_t number, enum module_role role, enum plumbing_wishes wishes)
{
	bool is_loader = role != ROLE_LIBRARY;
	return number == SYSCALL_UNKNOWN || is_hooked_call(number) || (is_loader && is_loader_call(number)) ||
	       ((wishes & PLUMB_EXIT) && number == __NR_exit_group) ||
	       (is_loader && (wishes & PLUMB_CLOSE) && number == __NR_close) ||
	       ((wishes & PLUMB_IDENTITY) && is_identity_call(number));
}

static bool is_ever_wanted(int64_t number)
{
	return is_wanted(number, ROLE_LOADER, PLUMB_ALL);
}

void plumbing_find_syscalls(struct planner *planner, enum module_role role, enum plumbing_wishes wishes,
			    syscall_sites *sites)
{
	planner_find_syscalls(planner, role == ROLE_LIBRARY && !wishes ? is_hooked_call : is_ever_wanted,
			      sites);
	size_t kept = 0;
	vector_each(site, sites)
		if (is_wanted(site->number, role, wishes))
			sites->items[kept++] = *site;
	sites->count = kept;
}

// Without an unwind entry, a signal return is recognised by its bytes, which must then stay.
void plumbing_spare_syscalls(syscall_sites *sites)
{
	size_t kept = 0;
	vector_each(site, sites)
		if (site->number != __NR_rt_sigreturn || site->function->is_signal_frame)
			sites->items[kept++] = *site;
	sites->count = kept;
}

void plumbing_find_guards(struct module *module, enum module_role role, bool probes_returns,
			  guard_visitor *visit, void *user)
{
	const char *soname = module_facts(module)->soname;
	bool is_c_library =
		soname && (strncmp(soname, "libc.so", 7) == 0 || strncmp(soname, "libdl.so", 8) == 0);
	const struct function *preemption = module_go_preemption(module);
	if (preemption)
		visit(user, preemption, GUARD_PREEMPTION);
	if (!is_c_library && role == ROLE_LIBRARY)
		return;
	for (size_t i = 0; i < COUNT(guarded); i++) {
		const struct function *function = module_find(module, guarded[i].symbol);
		if (function && (probes_returns || guarded[i].guard != GUARD_RETURN_ADDRESS))
			visit(user, function, guarded[i].guard);
	}
}

void guard_wish(enum guard guard, struct plan_wishes *wishes)
{
	wishes->entry |= guard != GUARD_NONE && guard != GUARD_PREEMPTION;
	wishes->returns |= guard == GUARD_RETURN_ADDRESS || guard == GUARD_PREEMPTION;
	wishes->is_plumbing = guard == GUARD_PREEMPTION;
}

enum guard guard_as_planned(enum guard guard, const struct function_plan *plan)
{
	return guard == GUARD_RETURN_ADDRESS && (plan->returns != RETURN_AT_EXITS || !plan->has_entry)
		       ? GUARD_NONE
		       : guard;
}

bool guard_is_keystone(enum guard guard, const struct function_plan *plan)
{
	return guard == GUARD_PREEMPTION && plan->returns == RETURN_AT_EXITS;
}

void guard_emit(enum guard guard, struct trampolines *out, const struct patch_point *at,
		const struct callee *hooks)
{
	bool is_entry = at->place == PLACE_ENTRY, is_return = at->place == PLACE_RETURN;
	if (is_entry && guard == GUARD_FIND_OBJECT)
		glue_stand_in(out, &hooks[HOOK_FIND_OBJECT]);
	if (is_entry && guard == GUARD_ITERATE_OBJECTS)
		glue_stand_in(out, &hooks[HOOK_ITERATE_OBJECTS]);
	if (is_entry && guard == GUARD_RETURN_ADDRESS)
		glue_call(out, &hooks[HOOK_SHOW_RETURN], 0);
	if ((is_return || at->place == PLACE_TAIL_JUMP) && guard == GUARD_RETURN_ADDRESS)
		glue_call(out, &hooks[HOOK_HIDE_RETURN], 0);
	if (is_return && guard == GUARD_PREEMPTION)
		glue_jump(out, &hooks[HOOK_END_PREEMPTION]);
}
