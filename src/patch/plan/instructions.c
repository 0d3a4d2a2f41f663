#include "patch/plan/instructions.h"

#include <sys/syscall.h>

#include "patch/analysis/references.h"

enum { MOST_OWNERS_TRIED = 8, LONGEST_WAY_TO_EXIT = 8 /* instructions */ };
enum { STD = 0xfd, POPF = 0x9d };

bool instructions_are_known(struct body *body, const struct plan_wishes *wishes)
{
	for (size_t i = 0; i < wishes->instruction_count; i++)
		if (!starts_instruction(body, wishes->instructions[i]))
			return false;
	return true;
}

void instructions_refuse(const struct plan_wishes *wishes, const char *reason, struct plan_detail *detail)
{
	for (size_t i = 0; i < wishes->instruction_count; i++)
		vector_push(&detail->refused,
			    (struct refused_instruction){ wishes->instructions[i], reason });
}

// musl ends a detached thread with two system calls in a row, of which the first unmaps the stack.
static bool lies_on_way_to_exit(struct body *body, uint64_t exit, uint64_t address)
{
	struct instruction i = { .address = exit };
	for (int n = 0; n < LONGEST_WAY_TO_EXIT && body_previous(body, i.address, &i); n++) {
		if (i.form.operation == DOES_SYSCALL)
			return address > i.address && address <= exit;
		if (i.form.flow != FLOW_NEXT)
			break;
	}
	return false;
}

static const char *why_not_before(struct body *body, const struct plan_wishes *wishes, uint64_t address)
{
	if (!starts_instruction(body, address))
		return "it is not the start of an instruction";
	for (size_t i = 0; i < wishes->syscall_count; i++)
		if (wishes->syscalls[i].number == SYS_exit &&
		    lies_on_way_to_exit(body, wishes->syscalls[i].address, address))
			return "the thread may have no stack there";
	return NULL;
}

// Where not every way in is known, no window may take in an instruction but its first.
static void pin_all(struct body *body)
{
	for (const struct part *part = body->parts; part < body->parts + body->part_count; part++)
		for (size_t offset = 0; offset < part->end - part->start; offset++)
			if (part->sizes[offset])
				part->marks[offset] |= BYTE_PINNED;
}

void instructions_place(struct layout *layout, const struct plan_wishes *wishes, struct plan_detail *detail)
{
	struct body *body = layout->body;
	if (!body->parts[0].function->is_entry || (body->facts.is_blind && body->indirect_jumps.count) ||
	    body_is_cold_part(body))
		pin_all(body);
	// Traps come last, as the window of a later point may reach back over an earlier one.
	for (int may_trap = 0; may_trap < 2; may_trap++) {
		for (size_t i = 0; i < wishes->instruction_count; i++) {
			uint64_t address = wishes->instructions[i];
			const char *reason = why_not_before(body, wishes, address);
			if (!reason && !layout_add_point(layout, address, 0, may_trap))
				reason = "the instruction cannot be moved, or the program may read or "
					 "rewrite it";
			if (reason && may_trap)
				vector_push(&detail->refused,
					    (struct refused_instruction){ address, reason });
		}
	}
}

// The direction flag is clear at every call and return, so only the function itself can have set it.
static bool may_set_direction(const struct body *body)
{
	for (const struct part *part = body->parts; part < body->parts + body->part_count; part++)
		for (size_t offset = 0; offset < part->end - part->start; offset++)
			if (part->sizes[offset] == 1 &&
			    (part->bytes[offset] == STD || part->bytes[offset] == POPF))
				return true;
	return false;
}

const char *plan_instruction_refusal(const struct function_plan *plan, uint64_t address)
{
	const struct refused_instruction *refused = plan->detail->refused.items;
	size_t count = plan->detail->refused.count;
	size_t i = count_below_key(refused, count, sizeof(*refused), address);
	return i < count && refused[i].address == address ? refused[i].reason : NULL;
}

void instructions_finish(struct body *body, const struct plan_wishes *wishes, struct plan_detail *detail)
{
	const struct function_plan plan = { .detail = detail };
	bool may_run_backwards = may_set_direction(body);
	size_t next = 0;
	vector_each(moved, &detail->moved) {
		uint64_t address = moved->instruction.address;
		while (next < wishes->instruction_count && wishes->instructions[next] < address)
			next++;
		if (next == wishes->instruction_count || wishes->instructions[next] != address ||
		    plan_instruction_refusal(&plan, address))
			continue;
		moved->has_inner_point = true;
		moved->inner_point =
			(struct patch_point){ PLACE_INSTRUCTION, address,
					      code_flags_are_dead(body->map, address), may_run_backwards };
	}
}

struct owner_search {
	struct code_map *map;
	const struct function *part;
	const struct function *tried[MOST_OWNERS_TRIED];
	size_t tries;
};

// The function at the address, if it takes the part for its own.
static const struct function *try_owner(struct owner_search *search, uint64_t address)
{
	const struct function *owner = module_function_at(search->map->module, address);
	if (!owner || !owner->is_entry || owner == search->part || search->tries == MOST_OWNERS_TRIED)
		return NULL;
	for (size_t i = 0; i < search->tries; i++)
		if (search->tried[i] == owner)
			return NULL;
	search->tried[search->tries++] = owner;
	struct body body = { 0 };
	bool owns = body_analyze(&body, search->map, owner, 0) && body_part(&body, search->part->address) &&
		    !body_is_cold_part(&body);
	body_free(&body);
	return owns ? owner : NULL;
}

const struct function *owner_of_part(struct code_map *map, const struct function *part)
{
	if (part->is_entry && references_show_function(map, part))
		return part;
	struct owner_search search = { .map = map, .part = part };
	const struct function *owner = NULL;
	sightings arrivals = { 0 };
	struct instruction source;
	references_to(map, part->address, function_end(part), &arrivals);
	vector_each(arrival, &arrivals)
		if (!owner && arrival->kind == SIGHTED_JUMP && reference_confirm(map, arrival, &source))
			owner = try_owner(&search, arrival->source);
	vector_free(&arrivals);
	struct body body = { 0 };
	if (!owner && body_analyze(&body, map, part, BODY_ALL_CODE))
		vector_each(branch, &body.leaving)
			owner = owner ? owner : try_owner(&search, branch->target);
	body_free(&body);
	return owner ? owner : part;
}
