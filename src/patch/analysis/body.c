#include "patch/analysis/body.h"

#include "arch/x86_64/effects.h"
#include "patch/analysis/arrivals.h"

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
	vector_push(&body->dead_ends, part->start); // control may enter further on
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

static void note_taken(struct body *body, uint64_t address)
{
	vector_push(&body->taken, address);
	body_mark(body, address, BYTE_TAKEN);
}

static inline void note_operands(struct body *body, const struct instruction *i)
{
	const struct instruction_form *form = &i->form;
	const struct code_map *map = body->map;
	if (form->has_memory && form->base == NO_GPR && (form->is_pc_relative || body->is_fixed)) {
		uint64_t target =
			form->is_pc_relative ? instruction_target(i) : (uint64_t)instruction_displacement(i);
		if (form->operation == DOES_ADDRESS || form->index != NO_GPR) {
			note_taken(body, target);
		} else if (target >= map->low && target < map->high) {
			vector_push(&body->accessed, target);
			body_mark(body, target, BYTE_FROZEN);
		}
	}
	if (form->immediate_size >= 4 && body->is_fixed && !form->is_direct) {
		uint64_t value = (uint64_t)instruction_immediate(i);
		if (value >= map->low && value < map->high)
			note_taken(body, value);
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

static void note_flow(struct body *body, const struct instruction *i)
{
	if (i->form.flow == FLOW_CALL)
		note_call(body, i);
	else if (i->form.is_direct)
		note_branch(body, i);
	else if (i->form.flow == FLOW_RETURN)
		vector_push(&body->returns, i->address);
	else if (i->form.flow == FLOW_JUMP_INDIRECT)
		vector_push(&body->indirect_jumps, i->address);
}

static void follow_run(struct body *body, struct part *part, uint64_t address)
{
	struct decoder *decoder = body->map->decoder;
	size_t size = part->end - part->start;
	size_t offset = address - part->start;
	for (;;) {
		offset +=
			decode_plain_run(decoder, part->bytes + offset, size - offset, part->sizes + offset);
		if (part->sizes[offset])
			break;
		struct instruction i;
		if (!decode_instruction(decoder, part->bytes + offset, size - offset, part->start + offset,
					&i)) {
			body->facts.is_irregular = true;
			break;
		}
		part->sizes[offset] = i.form.size;
		offset += i.form.size;
		body->facts.is_irregular |= i.form.is_odd;
		note_operands(body, &i);
		note_flow(body, &i);
		if (!falls_through(&i))
			break;
		if (offset == size) {
			body->facts.falls_off_end |= may_run_on(body, i);
			break;
		}
	}
	part->decoded_size += offset - (address - part->start);
	if (offset < size && !part->sizes[offset])
		vector_push(&body->dead_ends, part->start + offset);
}

static void follow_pending(struct body *body)
{
	while (body->pending.count) {
		uint64_t address = body->pending.items[--body->pending.count];
		follow_run(body, body_part(body, address), address);
	}
}

struct leftover {
	struct part *part;
	size_t from, to;
};

enum leftover_kind { LEFT_PADDING, LEFT_CODE, LEFT_OPAQUE };

static enum leftover_kind classify_leftover(struct body *body, struct leftover leftover)
{
	const struct part *part = leftover.part;
	size_t from = leftover.from;
	size_t to = leftover.to;
	enum leftover_kind kind = LEFT_PADDING;
	struct instruction i;
	for (size_t offset = from; offset < to; offset += i.form.size) {
		if (!decode_instruction(body->map->decoder, part->bytes + offset, to - offset,
					part->start + offset, &i) ||
		    i.form.is_odd)
			return LEFT_OPAQUE;
		if (!is_filler(&i))
			kind = LEFT_CODE;
	}
	// An address that no jump could use is that of data.
	unsigned signs_of_data = BYTE_FROZEN | (body->indirect_jumps.count ? 0 : BYTE_TAKEN);
	for (size_t offset = from; offset < to; offset++)
		if (part->marks[offset] & signs_of_data)
			return LEFT_OPAQUE;
	return kind;
}

// The bytes after a dead end that are in no instruction, as offsets in a part. False if there are none.
static bool leftover_at(struct body *body, uint64_t dead_end, struct leftover *leftover)
{
	struct part *part = body_part(body, dead_end);
	*leftover = (struct leftover){ part, dead_end - part->start, dead_end - part->start };
	while (leftover->to < part->end - part->start && !part->sizes[leftover->to])
		leftover->to++;
	return leftover->to > leftover->from;
}

static void follow_orphans(struct body *body, struct leftover leftover)
{
	struct part *part = leftover.part;
	struct instruction i;
	for (size_t offset = leftover.from; offset < leftover.to; offset += i.form.size) {
		decode_instruction(body->map->decoder, part->bytes + offset, leftover.to - offset,
				   part->start + offset, &i);
		if (part->sizes[offset] || is_filler(&i))
			continue;
		part->marks[offset] |= BYTE_ORPHAN | BYTE_PINNED;
		vector_push(&body->orphans, i.address);
		follow_run(body, part, i.address);
		follow_pending(body);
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

static void settle_leftovers(struct body *body)
{
	size_t left_sizes[MOST_PARTS] = { 0 };
	vector_each(dead_end, &body->dead_ends) {
		struct leftover left;
		if (!leftover_at(body, *dead_end, &left))
			continue;
		struct part *part = left.part;
		left_sizes[part - body->parts] += left.to - left.from;
		if (classify_leftover(body, left) == LEFT_PADDING) {
			for (size_t offset = left.from; offset < left.to; offset++)
				part->marks[offset] |= BYTE_PADDING;
		} else {
			body->facts.has_opaque = true;
			arrivals_from_opaque(body, part, part->start + left.from, part->start + left.to);
		}
	}
	for (size_t i = 0; i < body->part_count; i++) {
		struct part *part = &body->parts[i];
		if (part->decoded_size + left_sizes[i] != part->end - part->start)
			freeze_overlaps(part);
	}
}

static void follow_surveyed(struct body *body)
{
	follow_pending(body);
	for (size_t i = 0; i < body->part_count && !(body->scope & BODY_LOCAL); i++) {
		if (!body->parts[i].is_surveyed) {
			arrivals_survey(body, &body->parts[i]);
			follow_pending(body);
		}
	}
}

// Follows what is queued, and all that this brings to light.
static void follow_all(struct body *body)
{
	follow_surveyed(body);
	bool wants_orphans = body->indirect_jumps.count || (body->scope & BODY_ALL_CODE);
	for (size_t i = 0; wants_orphans && i < body->dead_ends.count; i++) {
		struct leftover left;
		if (leftover_at(body, body->dead_ends.items[i], &left) &&
		    classify_leftover(body, left) == LEFT_CODE) {
			follow_orphans(body, left);
			follow_surveyed(body);
		}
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
	body->dead_ends.count = body->orphans.count = body->suspects.count = body->jumps_to_entry.count = 0;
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
	settle_leftovers(body);
	arrivals_finish(body);
	return true;
}

void body_free(struct body *body)
{
	release_parts(body);
	vector_free(&body->branches);
	vector_free(&body->buckets);
	vector_free(&body->leaving);
	vector_free(&body->returns);
	vector_free(&body->indirect_jumps);
	vector_free(&body->taken);
	vector_free(&body->accessed);
	vector_free(&body->table_escapes);
	vector_free(&body->dead_ends);
	vector_free(&body->orphans);
	vector_free(&body->pending);
	vector_free(&body->suspects);
	vector_free(&body->jumps_to_entry);
}

static bool part_instruction(struct body *body, const struct part *part, size_t offset, struct instruction *i)
{
	return part->sizes[offset] &&
	       decode_instruction(body->map->decoder, part->bytes + offset, part->end - part->start - offset,
				  part->start + offset, i);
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

static void find_stack_use(struct body *body)
{
	for (size_t p = 0; !body->facts.has_stack_use && p < body->part_count; p++) {
		const struct part *part = &body->parts[p];
		struct instruction i;
		for (size_t offset = 0; offset < part->end - part->start; offset++) {
			if (part_instruction(body, part, offset, &i)) {
				body->facts.uses_red_zone |= touches_red_zone(&i);
				body->facts.sets_frame_pointer |= sets_frame_pointer(&i);
			}
		}
	}
	body->facts.has_stack_use = true;
}

bool body_uses_red_zone(struct body *body)
{
	find_stack_use(body);
	return body->facts.uses_red_zone;
}

bool body_sets_frame_pointer(struct body *body)
{
	find_stack_use(body);
	return body->facts.sets_frame_pointer;
}

static uint32_t *bucket_of(const struct body *body, uint64_t address)
{
	return &body->buckets.items[(address >> 2) & (body->buckets.count - 1)];
}

static void fill_buckets(struct body *body)
{
	size_t count = 1;
	while (count < body->branches.count)
		count *= 2;
	body->buckets.count = 0;
	vector_reserve(&body->buckets, count);
	memset(body->buckets.items, 0, count * sizeof(uint32_t));
	body->buckets.count = count;
	for (size_t i = 0; i < body->branches.count; i++) {
		uint32_t *bucket = bucket_of(body, body->branches.items[i].target);
		body->branches.items[i].next = *bucket;
		*bucket = (uint32_t)i + 1;
	}
	body->facts.has_buckets = true;
}

const struct branch *body_branch_to(struct body *body, uint64_t address, const struct branch *after)
{
	if (!body->facts.has_buckets)
		fill_buckets(body);
	uint32_t next = after ? after->next : *bucket_of(body, address);
	while (next && body->branches.items[next - 1].target != address)
		next = body->branches.items[next - 1].next;
	return next ? &body->branches.items[next - 1] : NULL;
}
