// Plans the agent's plumbing and the clients' sites, function by function.
#include <stddef.h>

#include <libiberty/hashtab.h>
#include <string.h>

#include "arch/x86_64/relocate.h"
#include "base/scoped.h"
#include "client/host/core/host.h"
#include "client/host/modules.h"
#include "client/host/recovery.h"
#include "client/patching/patched.h"
#include "client/patching/plan_files.h"
#include "patch/plan/plan_detail.h"
#include "patch/plan/saved_plans.h"
#include "protocol/hosted.h"

struct loose_plan {
	struct patched_function patched;
	struct function function;
	struct function_plan plan;
	struct plan_detail detail;
	struct window window;
	struct moved_instruction moved;
	uint8_t bytes[LONGEST_INSTRUCTION];
};

static hashval_t hash_patched(const void *patched)
{
	return (hashval_t)((const struct patched_function *)patched)->function->address;
}

static int is_same_patched(const void *left, const void *right)
{
	return ((const struct patched_function *)left)->function->address ==
	       ((const struct patched_function *)right)->function->address;
}

static void clear_patched(struct patched_function *patched)
{
	vector_free(&patched->inner);
	vector_free(&patched->exits);
}

static void destroy_patched(void *patched)
{
	clear_patched(patched);
	free(patched);
}

static void note_change(struct patched_module *module, struct patched_function *patched)
{
	if (!patched->is_changed)
		vector_push(&module->changed, patched);
	patched->is_changed = true;
}

static struct patched_function *patched_for(struct patched_module *module, const struct function *function)
{
	struct patched_function key = { .function = function };
	void **slot = htab_find_slot(module->by_function, &key, INSERT);
	if (!*slot)
		*slot = allocate(1, sizeof(key));
	// One that was saved has had a copy until now.
	((struct patched_function *)*slot)->function = function;
	return *slot;
}

static void plan(struct patched_module *module, struct patched_function *patched)
{
	bool resolves = patched->entry && patched->entry->is_resolver;
	address_list addresses = { 0 };
	vector_each(site, &patched->inner)
		vector_push(&addresses, (*site)->address - module->bias);
	struct plan_wishes wishes = {
		.entry = patched->entry && !resolves,
		.returns = resolves || (patched->entry_wants & WANTS_RETURNS),
		.syscalls = patched->syscalls,
		.syscall_count = patched->syscall_count,
		.instructions = addresses.items,
		.instruction_count = addresses.count,
	};
	guard_wish(patched->guard, &wishes);
	wishes.may_replace_return =
		wishes.returns && !resolves && may_replace_return(module->file, module->role);
	patched->plan = planner_plan(module->planner, patched->function, &wishes);
	patched->guard = guard_as_planned(patched->guard, patched->plan);
	vector_free(&addresses);
}

static void add_guard(void *module, const struct function *function, enum guard guard)
{
	struct patched_function *patched = patched_for(module, function);
	patched->guard = guard;
	note_change(module, patched);
}

static bool is_as_in_file(const struct patched_module *module, const struct function *function)
{
	uint64_t size;
	const uint8_t *expected = module_bytes(module->file, function->address, &size);
	return module->is_fresh ||
	       (expected && size >= function->size &&
		edits_explain(module, module->bias + function->address, expected, function->size));
}

static void tell_of_lost_call(const struct patched_module *module, const struct patched_function *patched,
			      const char *reason)
{
	host_tell(SEVERITY_WARNING, "a system call at %s+%#lx cannot be followed: %s", module->name,
		  patched->syscalls->address, reason);
}

// Returns whether all of it could be.
static bool plan_plumbing(struct patched_module *module)
{
	plumbing_find_syscalls(module->planner, module->role, PLUMB_ALL, &module->syscalls);
	plumbing_spare_syscalls(&module->syscalls);
	vector_each(site, &module->syscalls) {
		struct patched_function *patched = patched_for(module, site->function);
		if (patched->syscall_count++ == 0)
			patched->syscalls = site;
		note_change(module, patched);
	}
	plumbing_find_guards(module->file, module->role, true, add_guard, module);
	bool is_whole = true;
	vector_each(patched, &module->changed) {
		plan(module, *patched);
		if ((*patched)->plan->syscall_refusal)
			tell_of_lost_call(module, *patched, (*patched)->plan->syscall_refusal);
		is_whole &= !(*patched)->plan->syscall_refusal;
	}
	return is_whole;
}

static void save_plumbing(const struct patched_module *module, const struct loaded_module *loaded)
{
	struct emitter out = { 0 };
	emit_u32(&out, (uint32_t)module->syscalls.count);
	vector_each(patched, &module->changed) {
		plan_save((*patched)->plan, &out);
		emit_u8(&out, (*patched)->guard);
		emit_u32(&out, (uint32_t)(*patched)->syscall_count);
		emit_bytes(&out, (*patched)->syscalls,
			   (*patched)->syscall_count * sizeof(struct syscall_site));
	}
	plan_file_write(loaded, (int)module->role, &out);
	vector_free(&out.bytes);
}

static bool restore_plumbing(struct patched_module *module, const void *bytes, size_t size)
{
	struct cursor in = { .next = bytes, .left = size };
	size_t room = cursor_unsigned(&in, sizeof(uint32_t));
	if (room > size / sizeof(struct syscall_site))
		return false;
	vector_reserve(&module->syscalls, room);
	while (in.left) {
		const struct function_plan *plan = planner_restore(module->planner, module->file, &in);
		if (!plan)
			return false;
		struct patched_function *patched = patched_for(module, plan->function);
		struct syscall_site *sites = module->syscalls.items + module->syscalls.count;
		patched->plan = plan;
		patched->guard = (enum guard)cursor_unsigned(&in, 1);
		patched->syscalls = sites;
		patched->syscall_count = cursor_unsigned(&in, sizeof(uint32_t));
		if ((module->syscalls.count += patched->syscall_count) > room ||
		    !cursor_copy(&in, sites, patched->syscall_count * sizeof(*sites)))
			return false;
		for (size_t i = 0; i < patched->syscall_count; i++)
			sites[i].function = plan->function;
		note_change(module, patched);
	}
	return !in.failed;
}

static struct patched_module *make_empty(const struct loaded_module *module)
{
	struct patched_module *patched = allocate(1, sizeof(*patched));
	*patched = (struct patched_module){
		.name = module->path,
		.start = module->start,
		.end = module->end,
		.bias = module->bias,
		.file = module->file,
		.planner = planner_create(module->file),
		.role = module->is_loader    ? ROLE_LOADER
			: module->is_program ? role_of_program(module->file)
					     : ROLE_LIBRARY,
		.is_fresh = !module->has_run,
		.by_function =
			htab_create_alloc(0, hash_patched, is_same_patched, destroy_patched, allocate, free),
	};
	return patched;
}

static void spare_changed_code(struct patched_module *module)
{
	vector_each(item, &module->changed) {
		struct patched_function *patched = *item;
		if (is_as_in_file(module, patched->function))
			continue;
		if (patched->syscall_count)
			tell_of_lost_call(module, patched, "its code differs from the file's");
		patched->syscall_count = 0;
		patched->guard = GUARD_NONE;
		plan(module, patched);
	}
}

struct patched_module *patched_module_create(struct loaded_module *module)
{
	struct patched_module *patched = make_empty(module);
	size_t size = 0;
	scoped_memory void *saved = plan_file_read(module, (int)patched->role, &size);
	bool is_restored = saved && restore_plumbing(patched, saved, size);
	if (saved && !is_restored) {
		patched_module_destroy(patched);
		patched = make_empty(module);
	}
	if (!is_restored && plan_plumbing(patched))
		save_plumbing(patched, module);
	spare_changed_code(patched);
	if (is_hostile_unwinder(module->file))
		host.agent->keep_returns();
	return patched;
}

// Nothing says how control comes to the next instruction, so only this one moves.
struct patched_module *patched_module_create_loose(struct site *site, const char **obstacle_ret)
{
	static struct decoder *decoder;
	decoder = decoder ? decoder : decoder_create();
	struct loose_plan *loose = allocate(1, sizeof(*loose));
	struct instruction *instruction = &loose->moved.instruction;
	size_t size = host_safe_copy(loose->bytes, (void *)site->address, sizeof(loose->bytes));
	*obstacle_ret = NULL;
	if (site->wants & WANTS_RETURNS)
		*obstacle_ret = "no known function starts there, so its returns cannot be found";
	else if (!decode_instruction(decoder, loose->bytes, size, site->address, instruction) ||
		 instruction->form.is_unmovable || instruction->form.operation == DOES_TRAP)
		*obstacle_ret = "no instruction that can be moved starts there";
	if (*obstacle_ret) {
		free(loose);
		return NULL;
	}
	loose->moved.has_inner_point = true;
	loose->moved.inner_point = (struct patch_point){ PLACE_INSTRUCTION, site->address, false, true };
	loose->window = (struct window){ .start = site->address,
					 .kind = instruction->form.size >= JUMP_SIZE ? EDIT_JUMP : EDIT_TRAP,
					 .count = 1,
					 .bytes = loose->bytes };
	loose->detail =
		(struct plan_detail){ .windows = { &loose->window, 1, 1 }, .moved = { &loose->moved, 1, 1 } };
	loose->function = (struct function){ .address = site->address, .size = instruction->form.size };
	loose->plan = (struct function_plan){ .function = &loose->function, .detail = &loose->detail };
	loose->patched = (struct patched_function){ .function = &loose->function, .plan = &loose->plan };
	vector_push(&loose->patched.inner, site);

	struct patched_module *patched = allocate(1, sizeof(*patched));
	*patched = (struct patched_module){ .name = "generated code",
					    .start = site->address,
					    .end = instruction_end(instruction),
					    .loose = loose };
	note_change(patched, &loose->patched);
	return patched;
}

void patched_module_destroy(struct patched_module *patched)
{
	vector_each(batch, &patched->batches)
		batch_free(batch);
	vector_free(&patched->batches);
	vector_free(&patched->changed);
	vector_free(&patched->syscalls);
	if (patched->by_function)
		htab_delete(patched->by_function);
	if (patched->loose)
		clear_patched(&patched->loose->patched);
	planner_destroy(patched->planner);
	free(patched->loose);
	free(patched);
}

const struct function *patched_module_function_for(struct patched_module *patched, const struct site *site)
{
	uint64_t address = site->address - patched->bias;
	// A cold part with a system call has a plan of its own, which has the first claim to its code.
	struct patched_function key = { .function = module_function_at(patched->file, address) };
	const struct patched_function *holder = key.function ? htab_find(patched->by_function, &key) : NULL;
	return holder && holder->syscall_count ? key.function
					       : planner_function_for(patched->planner, address);
}

static const char *refusal_of(const struct patched_module *module, const struct patched_function *patched)
{
	const struct function_plan *plan = patched->plan;
	const struct site *entry = patched->entry;
	if (entry && entry->is_resolver)
		return plan->returns == RETURN_AT_EXITS ? NULL
							: "it is an IFUNC whose resolver cannot be watched";
	if (entry && !plan->has_entry)
		return plan->entry_refusal;
	if ((patched->entry_wants & WANTS_RETURNS) && plan->returns == RETURN_UNPROBED)
		return plan->return_refusal;
	vector_each(site, &patched->inner) {
		const char *refusal = plan_instruction_refusal(plan, (*site)->address - module->bias);
		if (refusal)
			return refusal;
	}
	return NULL;
}

static size_t place_among_inner(const struct patched_function *patched, const struct site *site)
{
	size_t at = patched->inner.count;
	while (at && patched->inner.items[at - 1]->address >= site->address)
		at--;
	return at;
}

const char *patched_module_arm(struct patched_module *module, const struct function *function,
			       struct site *site)
{
	static char obstacle[256];
	struct patched_function *patched = patched_for(module, function);
	bool is_entry = site->is_entry && module->bias + function->address == site->address;
	size_t at = place_among_inner(patched, site);
	if (!is_entry && (site->wants & WANTS_RETURNS))
		return "no function starts there";
	if (is_entry ? patched->entry && (patched->entry_wants == site->wants || site->is_resolver)
		     : at < patched->inner.count && patched->inner.items[at] == site)
		return NULL;
	if (!is_as_in_file(module, function))
		return "its function's code differs from the file's; is a debugger or another tool at work "
		       "there?";

	struct site *entry_before = patched->entry;
	enum site_wants wants_before = patched->entry_wants;
	if (is_entry) {
		patched->entry = site;
		patched->entry_wants = site->wants;
		site->may_replace_return = (site->wants & WANTS_RETURNS) && !site->is_go &&
					   may_replace_return(module->file, module->role);
	} else {
		vector_insert(&patched->inner, at, site);
	}
	plan(module, patched);
	const char *refusal = refusal_of(module, patched);
	// Even a plan for the same wishes as before may have taken other padding.
	note_change(module, patched);
	if (!refusal)
		return NULL;
	snprintf(obstacle, sizeof(obstacle), "%s", refusal);
	patched->entry = entry_before;
	patched->entry_wants = wants_before;
	if (!is_entry)
		vector_remove(&patched->inner, at);
	plan(module, patched);
	return obstacle;
}
