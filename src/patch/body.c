#include "patch/body.h"

#include "arch/x86_64/effects.h"
#include "patch/arrivals.h"

static void add_branch(struct body *body, struct part *part, struct branch branch)
{
	vector_push(&body->branches, branch);
	*part_mark(part, branch.target) |= BYTE_TARGET;
	if (!part->sizes[branch.target - part->start])
		vector_push(&body->pending, branch.target);
}

static struct part *add_part(struct body *body, const struct function *function)
{
	const struct scanned_code *section = code_section_at(body->map, function->address);
	if (body->part_count == MOST_PARTS || !section || !function->size ||
	    function->size > section->size - (function->address - section->address))
		return NULL;
	struct part *part = &body->parts[body->part_count++];
	uint16_t *marks = allocate(function->size, sizeof(*part->marks) + sizeof(*part->sizes));
	*part = (struct part){
		.function = function,
		.start = function->address,
		.end = function_end(function),
		.bytes = section->bytes + (function->address - section->address),
		.marks = marks,
		.sizes = (uint8_t *)(marks + function->size),
	};
	size_t kept = 0;
	vector_each(branch, &body->leaving) {
		if (branch->target >= part->start && branch->target < part->end)
			add_branch(body, part, *branch);
		else
			body->leaving.items[kept++] = *branch;
	}
	body->leaving.count = kept;
	return part;
}

static void note_branch(struct body *body, const struct instruction *i)
{
	struct branch branch = { .target = instruction_target(i), .source = i->address };
	struct part *part = body_part(body, branch.target);
	if (!part && body->parts[0].function->is_entry) {
		const struct function *other = module_function_at(body->map->module, branch.target);
		if (other && !other->is_entry && !other->is_plt && !other->is_signal_frame)
			part = add_part(body, other);
	}
	if (part)
		add_branch(body, part, branch);
	else
		vector_push(&body->leaving, branch);
}

static void note_call(struct body *body, const struct instruction *i)
{
	uint64_t target = instruction_target(i);
	if (target == body->entry || !body_part(body, target))
		return;
	body->facts.calls_inside = true;
	body_mark(body, target, BYTE_PINNED);
	vector_push(&body->pending, target);
}

static inline void note_operands(struct body *body, const struct instruction *i)
{
	const struct instruction_form *form = &i->form;
	const struct code_map *map = body->map;
	if (form->base == STACK_POINTER || form->second == STACK_POINTER) {
		body->facts.uses_red_zone |= touches_red_zone(i);
		body->facts.sets_frame_pointer |= sets_frame_pointer(i);
	} else if (form->has_memory && form->base == NO_GPR && (form->is_pc_relative || body->is_fixed)) {
		uint64_t target =
			form->is_pc_relative ? instruction_target(i) : (uint64_t)instruction_displacement(i);
		if (form->operation == DOES_ADDRESS || form->index != NO_GPR)
			vector_push(&body->taken, target);
		else if (target >= map->low && target < map->high)
			vector_push(&body->accessed, target);
	}
	if (form->immediate_size >= 4 && body->is_fixed && !form->is_direct) {
		uint64_t value = (uint64_t)instruction_immediate(i);
		if (value >= map->low && value < map->high)
			vector_push(&body->taken, value);
	}
}

// Whether running past an instruction at the end of a part is to be expected.
static bool may_run_on(struct body *body, struct instruction last)
{
	while (last.form.operation == DOES_NOTHING)
		if (!body_previous(body, last.address, &last))
			return true;
	return !is_call(&last) && last.form.operation != DOES_TRAP;
}

static void follow_run(struct body *body, struct part *part, uint64_t address)
{
	struct decoder *decoder = body->map->decoder;
	size_t size = part->end - part->start;
	for (size_t offset = address - part->start; !part->sizes[offset];) {
		struct instruction i;
		if (!decode(decoder, part->bytes + offset, size - offset, part->start + offset, &i)) {
			body->facts.is_irregular = true;
			return;
		}
		part->sizes[offset] = i.form.size;
		part->instruction_count++;
		body->facts.is_irregular |= i.form.is_odd;
		note_operands(body, &i);
		if (i.form.flow != FLOW_NEXT) {
			if (i.form.flow == FLOW_CALL)
				note_call(body, &i);
			else if (i.form.is_direct)
				note_branch(body, &i);
			else if (i.form.flow == FLOW_RETURN)
				vector_push(&body->returns, i.address);
			else if (i.form.flow == FLOW_JUMP_INDIRECT)
				vector_push(&body->indirect_jumps, i.address);
			if (!falls_through(&i))
				return;
		}
		offset += i.form.size;
		if (offset == size) {
			body->facts.falls_off_end |= may_run_on(body, i);
			return;
		}
	}
}

static void follow_pending(struct body *body)
{
	while (body->pending.count) {
		uint64_t address = body->pending.items[--body->pending.count];
		follow_run(body, body_part(body, address), address);
	}
}

enum leftover { LEFT_PADDING, LEFT_CODE, LEFT_OPAQUE };

static enum leftover classify_leftover(struct body *body, const struct part *part, size_t from, size_t to)
{
	enum leftover kind = LEFT_PADDING;
	struct instruction i;
	for (size_t offset = from; offset < to; offset += i.form.size) {
		if (!decode(body->map->decoder, part->bytes + offset, to - offset, part->start + offset,
			    &i) ||
		    i.form.is_odd)
			return LEFT_OPAQUE;
		if (!is_filler(&i))
			kind = LEFT_CODE;
	}
	for (size_t offset = from; offset < to; offset++)
		if (part->marks[offset] & BYTE_FROZEN)
			return LEFT_OPAQUE;
	return kind;
}

// Finds the next run of bytes at or after `*from` that are in no instruction; returns its end, or 0.
static size_t next_leftover(const struct part *part, size_t *from, size_t *passed)
{
	size_t size = part->end - part->start;
	size_t offset = *from;
	for (; offset < size && part->sizes[offset]; ++*passed)
		offset += part->sizes[offset];
	*from = offset;
	while (offset < size && !part->sizes[offset])
		offset++;
	return offset > *from ? offset : 0;
}

static void follow_orphans(struct body *body, struct part *part)
{
	size_t passed = 0;
	for (size_t from = 0, to; (to = next_leftover(part, &from, &passed)); from = to) {
		if (classify_leftover(body, part, from, to) != LEFT_CODE)
			continue;
		struct instruction i;
		for (size_t offset = from; offset < to; offset += i.form.size) {
			decode(body->map->decoder, part->bytes + offset, to - offset, part->start + offset,
			       &i);
			if (part->sizes[offset] || is_filler(&i))
				continue;
			part->marks[offset] |= BYTE_ORPHAN | BYTE_PINNED;
			follow_run(body, part, i.address);
			follow_pending(body);
		}
	}
}

// Instructions that share bytes, as where a branch skips a `lock` prefix, all stay as they are.
static void freeze_overlaps(struct part *part)
{
	size_t covered = 0;
	size_t last = 0;
	for (size_t offset = 0; offset < part->end - part->start; offset++) {
		size_t end = offset + part->sizes[offset];
		if (end == offset)
			continue;
		if (offset < covered) {
			for (size_t i = last; i < end; i++)
				part->marks[i] |= BYTE_FROZEN;
			if (end != covered && part->start + end < part->end)
				part->marks[end] |= BYTE_PINNED;
			if (end != covered && part->start + covered < part->end)
				part->marks[covered] |= BYTE_PINNED;
		}
		last = offset;
		covered = end > covered ? end : covered;
	}
}

static void settle_leftovers(struct body *body, struct part *part)
{
	size_t passed = 0;
	for (size_t from = 0, to; (to = next_leftover(part, &from, &passed)); from = to) {
		if (classify_leftover(body, part, from, to) == LEFT_PADDING) {
			for (size_t offset = from; offset < to; offset++)
				part->marks[offset] |= BYTE_PADDING;
		} else {
			body->facts.has_opaque = true;
			arrivals_from_opaque(body, part, part->start + from, part->start + to);
		}
	}
	if (passed != part->instruction_count)
		freeze_overlaps(part);
}

// Follows what is queued, and all that this brings to light.
static void follow_all(struct body *body)
{
	for (size_t i = 0; i < body->part_count; i++) {
		follow_pending(body);
		if (!body->parts[i].is_surveyed && !(body->scope & BODY_LOCAL)) {
			arrivals_survey(body, &body->parts[i]);
			follow_pending(body);
		}
	}
	bool wants_orphans = body->indirect_jumps.count || (body->scope & BODY_ALL_CODE);
	for (size_t i = 0; wants_orphans && i < body->part_count; i++) {
		if (!body->parts[i].is_surveyed && !(body->scope & BODY_LOCAL)) {
			arrivals_survey(body, &body->parts[i]);
			follow_pending(body);
		}
		follow_orphans(body, &body->parts[i]);
	}
}

static void release_parts(struct body *body)
{
	for (size_t i = 0; i < body->part_count; i++) {
		free(body->parts[i].marks);
		free(body->parts[i].depths);
	}
	body->part_count = 0;
}

bool body_analyze(struct body *body, struct code_map *map, const struct function *function,
		  enum body_scope scope)
{
	release_parts(body);
	body->branches.count = body->leaving.count = body->returns.count = body->indirect_jumps.count = 0;
	body->taken.count = body->accessed.count = body->table_escapes.count = 0;
	body->suspects.count = body->jumps_to_entry.count = 0;
	body->facts = (struct body_facts){ 0 };
	body->map = map;
	body->scope = scope;
	body->is_fixed = module_facts(map->module)->is_fixed;
	body->entry = function->address;
	if (!add_part(body, function))
		return false;
	vector_push(&body->pending, body->entry + function->is_signal_frame * (function->size > 1));
	for (const struct function *found = function; found;) {
		follow_all(body);
		if (body->indirect_jumps.count)
			arrivals_read_tables(body);
		found = function->is_entry && !(scope & BODY_LOCAL) ? arrivals_find_part(body) : NULL;
		if (found && add_part(body, found))
			vector_push(&body->pending, found->address);
		else
			found = NULL;
	}
	for (size_t i = 0; i < body->part_count; i++)
		settle_leftovers(body, &body->parts[i]);
	arrivals_finish(body);
	return true;
}

void body_free(struct body *body)
{
	release_parts(body);
	vector_free(&body->branches);
	vector_free(&body->leaving);
	vector_free(&body->returns);
	vector_free(&body->indirect_jumps);
	vector_free(&body->taken);
	vector_free(&body->accessed);
	vector_free(&body->table_escapes);
	vector_free(&body->pending);
	vector_free(&body->suspects);
	vector_free(&body->jumps_to_entry);
}

static bool part_instruction(struct body *body, const struct part *part, size_t offset, struct instruction *i)
{
	return part->sizes[offset] &&
	       decode(body->map->decoder, part->bytes + offset, part->sizes[offset], part->start + offset, i);
}

bool body_instruction(struct body *body, uint64_t address, struct instruction *instruction)
{
	const struct part *part = body_part(body, address);
	return part && part_instruction(body, part, address - part->start, instruction);
}

bool body_previous(struct body *body, uint64_t address, struct instruction *instruction)
{
	const struct part *part = body_part(body, address);
	size_t offset = part ? address - part->start : 0;
	for (size_t size = 1; size <= LONGEST_INSTRUCTION && size <= offset; size++)
		if (part->sizes[offset - size] == size)
			return part_instruction(body, part, offset - size, instruction);
	return false;
}

size_t body_branches_to(struct body *body, uint64_t address, const struct branch **first_ret)
{
	branch_list *branches = &body->branches;
	if (!body->facts.are_branches_sorted)
		vector_sort(branches, compare_leading_address);
	body->facts.are_branches_sorted = true;
	size_t first = first_at_or_after(branches->items, branches->count, sizeof(struct branch), address);
	size_t count = 0;
	while (first + count < branches->count && branches->items[first + count].target == address)
		count++;
	*first_ret = count ? branches->items + first : NULL;
	return count;
}
