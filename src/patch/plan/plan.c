#include "patch/plan/plan.h"

#include "base/table.h"
#include "patch/analysis/exits.h"
#include "patch/analysis/frames.h"
#include "patch/plan/instructions.h"
#include "patch/plan/prologue.h"
#include "patch/plan/syscalls.h"
#include "patch/plan/windows.h"

struct owned_plan {
	uint64_t address; // the function's
	struct function_plan plan;
	struct plan_detail detail;
	char *return_refusal;
	struct function copy; // for one that was saved
};

struct planner {
	struct code_map map;
	htab_t plans; // by function
	htab_t stubs; // struct function, by address
	made_up_functions made_up;
	const struct function *last_part, *last_owner;
	// Scratch space for the function being planned.
	struct body body;
	struct layout layout;
	address_list tail_jumps;
};

static void clear_plan(struct owned_plan *owned)
{
	vector_free(&owned->detail.windows);
	vector_free(&owned->detail.moved);
	vector_free(&owned->detail.retargeted);
	vector_free(&owned->detail.claims);
	vector_free(&owned->detail.refused);
	free(owned->return_refusal);
}

static void destroy_plan(void *owned)
{
	clear_plan(owned);
	free(owned);
}

struct planner *planner_create(struct module *module)
{
	struct planner *planner = allocate(1, sizeof(*planner));
	code_map_init(&planner->map, module);
	planner->plans = table_by_word(destroy_plan);
	planner->stubs = table_by_word(free);
	return planner;
}

void planner_destroy(struct planner *planner)
{
	if (!planner)
		return;
	htab_delete(planner->plans);
	htab_delete(planner->stubs);
	vector_each(function, &planner->made_up)
		free(*function);
	vector_free(&planner->made_up);
	vector_free(&planner->tail_jumps);
	layout_free(&planner->layout);
	body_free(&planner->body);
	code_map_clear(&planner->map);
	free(planner);
}

void planner_find_syscalls(struct planner *planner, bool (*wanted)(int64_t number), syscall_sites *sites)
{
	syscalls_find(&planner->map, &planner->made_up, wanted, sites);
}

const struct function *planner_function_for(struct planner *planner, uint64_t address)
{
	const struct function *part = module_function_at(planner->map.module, address);
	if (!part || part->is_plt)
		return NULL;
	if (part != planner->last_part)
		planner->last_owner = owner_of_part(&planner->map, part);
	planner->last_part = part;
	return planner->last_owner;
}

// It ends with its jump: what follows is the lazy binder's way in, and no call.
const struct function *planner_stub(struct planner *planner, uint64_t address)
{
	enum { LONGEST_STUB = 16 };
	struct instruction i;
	uint64_t end = address;
	do {
		if (!code_decode(&planner->map, end, &i))
			return NULL;
		end = instruction_end(&i);
	} while (i.form.flow == FLOW_NEXT && i.form.operation != DOES_PUSH && end - address < LONGEST_STUB);
	if (i.form.flow != FLOW_JUMP_INDIRECT || !i.form.is_pc_relative)
		return NULL;
	void **slot = htab_find_slot(planner->stubs, &address, INSERT);
	if (!*slot) {
		struct function *stub = *slot = allocate(1, sizeof(*stub));
		*stub = (struct function){ .address = address,
					   .size = end - address,
					   .is_entry = true,
					   .has_unwind = true,
					   .is_plt = true };
	}
	return *slot;
}

// An empty plan in place of any that the function had.
static struct owned_plan *fresh_plan(struct planner *planner, const struct function *function)
{
	void **slot = htab_find_slot(planner->plans, &function->address, INSERT);
	if (!*slot)
		*slot = allocate(1, sizeof(struct owned_plan));
	struct owned_plan *owned = *slot;
	vector_each(range, &owned->detail.claims)
		code_set_claimed(&planner->map, *range, false);
	clear_plan(owned);
	*owned = (struct owned_plan){ .address = function->address,
				      .copy = owned->copy,
				      .plan = { .function = function, .detail = &owned->detail } };
	return owned;
}

struct function_plan *planner_blank(struct planner *planner, const struct function *function)
{
	struct owned_plan *owned = fresh_plan(planner, function);
	owned->copy = *function;
	owned->plan.function = &owned->copy;
	return &owned->plan;
}

bool planner_claim(struct planner *planner, struct plan_detail *detail)
{
	const struct code_map *map = &planner->map;
	vector_each(range, &detail->claims) {
		if (range->address < map->low || range->address > map->high ||
		    range->size > map->high - range->address) {
			detail->claims.count = 0;
			return false;
		}
	}
	vector_each(range, &detail->claims)
		code_set_claimed(&planner->map, *range, true);
	return true;
}

// A trap is tried only once all else has failed, since redirecting branches may take several windows.
static bool place_entry(struct layout *layout)
{
	return layout_add_entry(layout, false) || layout_add_entry(layout, true);
}

static void place_syscalls(struct planner *planner, const struct plan_wishes *wishes,
			   struct function_plan *plan)
{
	struct layout *layout = &planner->layout;
	// All are marked first, so that the window of one may take in another.
	for (int pass = 0; pass < 2; pass++) {
		for (size_t n = 0; n < wishes->syscall_count; n++) {
			uint64_t address = wishes->syscalls[n].address;
			struct instruction i;
			if (!body_instruction(&planner->body, address, &i) ||
			    i.form.operation != DOES_SYSCALL)
				plan->syscall_refusal = "it cannot be told from data";
			else if (pass == 0)
				body_mark(&planner->body, address, BYTE_SYSCALL_POINT);
			else if (!layout_add_point(layout, address, BYTE_SYSCALL_POINT, false) &&
				 !layout_add_point(layout, address, BYTE_SYSCALL_POINT, true))
				plan->syscall_refusal = "the program may read or rewrite the instruction";
		}
	}
}

static bool place_points(struct layout *layout, const address_list *addresses, enum byte_mark point,
			 bool may_trap)
{
	vector_each(address, addresses)
		if (!layout_add_point(layout, *address, point, false) &&
		    !(may_trap && layout_add_point(layout, *address, point, true)))
			return false;
	return true;
}

static bool place_exits(struct planner *planner, bool may_trap, struct function_plan *plan)
{
	struct layout *layout = &planner->layout;
	struct layout_state state = layout_save(layout);
	keyed_sort(&planner->body.returns);
	if (!place_points(layout, &planner->body.returns, BYTE_RETURN_POINT, may_trap) ||
	    !place_points(layout, &planner->tail_jumps, BYTE_TAIL_POINT, may_trap)) {
		layout_restore(layout, state);
		return false;
	}
	plan->returns = RETURN_AT_EXITS;
	plan->replaces_return = planner->tail_jumps.count > 0;
	return true;
}

static const char *why_not_replace(const struct planner *planner, const struct plan_wishes *wishes)
{
	if (module_facts(planner->map.module)->is_go)
		return "Go's runtime does not allow its return address to be replaced";
	if (!wishes->may_replace_return)
		return "the program's unwinder could not pass a replaced return address";
	return NULL;
}

static void place_returns(struct planner *planner, const struct plan_wishes *wishes, struct owned_plan *owned)
{
	struct function_plan *plan = &owned->plan;
	struct layout *layout = &planner->layout;
	const char *not_by_address = why_not_replace(planner, wishes);
	planner->tail_jumps.count = 0;
	const char *not_at_exits = plan->function->is_plt ? "it is a PLT stub"
							  : exits_find(&planner->body, &planner->tail_jumps);
	if (!not_at_exits && planner->tail_jumps.count && not_by_address)
		not_at_exits = "it ends in a tail call";
	if (!not_at_exits && place_exits(planner, false, plan))
		return;
	if (!not_by_address && !plan->function->is_plt && frame_uses_return_address(&planner->body))
		not_by_address = "it uses its own return address";
	if (!not_by_address) {
		if (layout->has_entry || layout_add_entry(layout, false) ||
		    (not_at_exits && layout_add_entry(layout, true))) {
			plan->returns = RETURN_BY_ADDRESS;
			plan->replaces_return = true;
			return;
		}
		not_by_address = "its entry cannot be patched";
	}
	if (!not_at_exits && place_exits(planner, true, plan))
		return;
	plan->return_refusal = owned->return_refusal =
		text_format("%s, and %s", not_at_exits ? not_at_exits : "one of its exits cannot be moved",
			    not_by_address);
}

static const char *why_not_probe(struct planner *planner, const struct plan_wishes *wishes,
				 struct function_plan *plan)
{
	if (!plan->function->is_entry)
		return "it is not entered by calls";
	plan->is_cold_part = !plan->function->is_plt && body_is_cold_part(&planner->body);
	if (plan->is_cold_part)
		return "it is a cold part of another function";
	return wishes->is_plumbing ? NULL : module_probe_hazard(planner->map.module, plan->function);
}

static void refuse_probes(const struct plan_wishes *wishes, const char *reason, struct function_plan *plan)
{
	plan->entry_refusal = wishes->entry ? reason : NULL;
	plan->return_refusal = wishes->returns ? reason : NULL;
}

static void place_probes(struct planner *planner, const struct plan_wishes *wishes, struct owned_plan *owned)
{
	const char *refusal = why_not_probe(planner, wishes, &owned->plan);
	if (!refusal && wishes->entry && planner->body.facts.table_leads_to_entry)
		refusal = "a jump table leads to its first instruction, which would look like a call";
	if (!refusal && wishes->entry && !place_entry(&planner->layout))
		refusal = "its first instruction, or a branch back to it, cannot be moved";
	if (refusal)
		refuse_probes(wishes, refusal, &owned->plan);
	else if (wishes->returns)
		place_returns(planner, wishes, owned);
}

static bool place_entry_quickly(struct planner *planner, const struct function *function,
				struct function *prologue)
{
	if (function->is_plt || !prologue_analyze(&planner->body, &planner->map, function, prologue) ||
	    module_probe_hazard(planner->map.module, function))
		return false;
	struct layout *layout = &planner->layout;
	layout_begin(layout, &planner->body);
	struct layout_state state = layout_save(layout);
	if (layout_add_entry(layout, false) && layout->windows.count == 1 &&
	    layout->windows.items[0].kind == EDIT_JUMP)
		return true;
	layout_restore(layout, state);
	return false;
}

static bool analyze(struct planner *planner, const struct function *function,
		    const struct plan_wishes *wishes)
{
	struct body *body = &planner->body;
	if (!wishes->syscall_count && body_analyze(body, &planner->map, function, 0) &&
	    instructions_are_known(body, wishes))
		return true;
	return body_analyze(body, &planner->map, function, BODY_ALL_CODE);
}

static void place_instructions(struct planner *planner, const struct plan_wishes *wishes,
			       struct owned_plan *owned)
{
	const struct function *function = owned->plan.function;
	const char *hazard = function->is_signal_frame ? "unwinders know a signal's return by its bytes"
						       : module_probe_hazard(planner->map.module, function);
	if (hazard)
		instructions_refuse(wishes, hazard, &owned->detail);
	else
		instructions_place(&planner->layout, wishes, &owned->detail);
}

static void place_all(struct planner *planner, const struct plan_wishes *wishes, struct owned_plan *owned)
{
	layout_begin(&planner->layout, &planner->body);
	if (!analyze(planner, owned->plan.function, wishes)) {
		const char *refusal = "it does not lie within one section of code";
		refuse_probes(wishes, refusal, &owned->plan);
		owned->plan.syscall_refusal = wishes->syscall_count ? refusal : NULL;
		instructions_refuse(wishes, refusal, &owned->detail);
		return;
	}
	place_syscalls(planner, wishes, &owned->plan);
	if (wishes->entry || wishes->returns)
		place_probes(planner, wishes, owned);
	if (wishes->instruction_count)
		place_instructions(planner, wishes, owned);
}

const struct function_plan *planner_plan(struct planner *planner, const struct function *function,
					 const struct plan_wishes *wishes)
{
	struct owned_plan *owned = fresh_plan(planner, function);
	struct function_plan *plan = &owned->plan;
	bool needs_body = wishes->returns || wishes->syscall_count || wishes->instruction_count;
	if (!wishes->entry && !needs_body)
		return plan;
	struct function prologue;
	if (needs_body || !place_entry_quickly(planner, function, &prologue))
		place_all(planner, wishes, owned);
	plan->has_entry = planner->layout.has_entry;
	layout_finish(&planner->layout, plan->detail);
	if (wishes->instruction_count)
		instructions_finish(&planner->body, wishes, plan->detail);
	vector_each(window, &plan->detail->windows)
		plan->has_trap |= window->kind == EDIT_TRAP;
	return plan;
}
