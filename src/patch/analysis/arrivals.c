#include "patch/analysis/arrivals.h"

#include "patch/analysis/references.h"

enum {
	RELOCATION_SIZE = 8,
	WIDEST_IMMEDIATE = 4, // of an instruction with a memory operand
	WIDEST_ACCESS = 8,    // that is allowed for, where code is read or written
	MOST_OWNERS_TRIED = 4,
};

static void mark_range(struct body *body, uint64_t start, uint64_t size, enum byte_mark marks)
{
	for (size_t i = 0; i < body->part_count; i++) {
		const struct part *part = &body->parts[i];
		for (uint64_t at = start > part->start ? start : part->start;
		     at < part->end && at - start < size; at++)
			*part_mark(part, at) |= marks;
	}
}

static void survey_labels(struct body *body, const struct part *part)
{
	size_t count;
	const struct label *labels = module_labels(body->map->module, &count);
	for (size_t i = count_below_key(labels, count, sizeof(*labels), part->start);
	     i < count && labels[i].address < part->end; i++) {
		*part_mark(part, labels[i].address) |= BYTE_PINNED;
		if (labels[i].is_object)
			mark_range(body, labels[i].address, labels[i].size ? labels[i].size : 1, BYTE_FROZEN);
	}
}

void arrivals_survey(struct body *body, struct part *part)
{
	struct module *module = body->map->module;
	const uint64_t *found;
	part->is_surveyed = true;
	survey_labels(body, part);
	size_t count = addresses_within(module_landing_pads(module), part->start, part->end, &found);
	for (size_t i = 0; i < count; i++) {
		body->facts.has_landing_pads = true;
		*part_mark(part, found[i]) |= BYTE_PINNED;
		vector_push(&body->pending, found[i]);
	}
	count = addresses_within(module_data_pointers(module), part->start, part->end, &found);
	for (size_t i = 0; i < count; i++)
		*part_mark(part, found[i]) |= BYTE_PINNED | BYTE_LISTED;
	uint64_t first = part->start > RELOCATION_SIZE ? part->start - RELOCATION_SIZE : 0;
	count = addresses_within(module_text_relocations(module), first, part->end, &found);
	for (size_t i = 0; i < count; i++)
		mark_range(body, found[i], RELOCATION_SIZE, BYTE_FROZEN);
	references_to(body->map, part->start, part->end, &body->suspects);
}

// Jump tables. Their bounds are not sought: reading on for as long as entries lead to code can only pin too
// much, whereas a wrong bound would pin too little.

struct table {
	uint64_t address;
	uint64_t base; // added to each entry
	size_t entry_size;
};

// Returns how many entries lead into the body.
static size_t read_table(struct body *body, struct table table, uint64_t end)
{
	uint64_t size;
	const uint8_t *bytes = module_bytes(body->map->module, table.address, &size);
	if (!bytes)
		return 0;
	size = end - table.address < size ? end - table.address : size;
	size_t inside = 0;
	bool has_listed_entry = false;
	size_t escapes = body->table_escapes.count;
	for (uint64_t at = 0; at + table.entry_size <= size; at += table.entry_size) {
		uint64_t target = table.base + (uint64_t)signed_field(bytes + at, table.entry_size);
		if (starts_instruction(body, target)) {
			body_mark(body, target, BYTE_PINNED | BYTE_LISTED);
			// What looks like the end of an absolute table may be a pointer to the function.
			has_listed_entry |= target == body->entry;
			body->facts.table_leads_to_entry |=
				has_listed_entry && (table.base || target != body->entry);
			body->facts.has_listed |= target != body->entry;
			inside++;
		} else if (body_part(body, target)) {
			body_mark(body, target, BYTE_PINNED);
		} else if (!body_part(body,
				      target - 1)) { // a case that cannot occur may lie just past the end
			const struct function *other = module_function_at(body->map->module, target);
			if (!other || (other->is_entry && (other->address != target ||
							   (!(body->scope & BODY_LOCAL) &&
							    references_show_function(body->map, other)))))
				break;
			vector_push(&body->table_escapes, target);
		}
	}
	if (!inside)
		body->table_escapes.count = escapes;
	return inside;
}

// Tables of differences between labels, for `goto *(&&base + table[i])`, are read from each of the first few.
enum { MOST_LABEL_BASES = 8 };

void arrivals_read_tables(struct body *body)
{
	address_list *taken = &body->taken;
	sort_without_repeats(taken);
	body->table_escapes.count = 0;
	uint64_t labels[MOST_LABEL_BASES];
	size_t label_count = 0;
	vector_each(address, taken)
		if (label_count < MOST_LABEL_BASES && *address != body->entry &&
		    starts_instruction(body, *address))
			labels[label_count++] = *address;
	for (size_t i = 0; i < taken->count; i++) {
		uint64_t address = taken->items[i];
		uint64_t end = i + 1 < taken->count ? taken->items[i + 1] : UINT64_MAX;
		if (starts_instruction(body, address))
			continue;
		if (read_table(body, (struct table){ address, address, 4 }, end))
			body->facts.has_relative_table = true;
		read_table(body, (struct table){ address, 0, 8 }, end);
		for (size_t label = 0; label < label_count; label++)
			read_table(body, (struct table){ address, labels[label], 4 }, end);
	}
}

bool is_own_absolute_table(struct body *body, uint64_t table)
{
	uint64_t size;
	const uint8_t *bytes = module_bytes(body->map->module, table, &size);
	if (!bytes || size < 8)
		return false;
	uint64_t first = (uint64_t)signed_field(bytes, 8);
	return first != body->entry && starts_instruction(body, first);
}

// Cold parts that no direct branch reveals, or that look like entries.

static bool holds(const struct function *function, uint64_t address)
{
	return address - function->address < function->size;
}

static bool jumps_back(struct body *body, const struct function *other)
{
	struct instruction source;
	vector_each(suspect, &body->suspects)
		if (suspect->kind == SIGHTED_JUMP && holds(other, suspect->source) &&
		    suspect->target != body->entry && reference_confirm(body->map, suspect, &source))
			return true;
	return false;
}

// The function that starts at an address, if nothing shows it to be one in its own right.
static const struct function *doubtful_entry_at(struct body *body, uint64_t address)
{
	const struct function *other = module_function_at(body->map->module, address);
	bool is_doubtful = other && other->is_entry && other->address == address &&
			   !references_show_function(body->map, other);
	return is_doubtful ? other : NULL;
}

static bool is_used_as_part(struct body *body, const struct function *other)
{
	const uint64_t *pointer;
	if (addresses_within(module_data_pointers(body->map->module), other->address, other->address + 1,
			     &pointer))
		return false;
	if (jumps_back(body, other) || body_uses_red_zone(body))
		return true;
	vector_each(branch, &body->leaving)
		if (holds(other, branch->target) && branch->target != other->address)
			return true;
	return false;
}

const struct function *arrivals_find_part(struct body *body)
{
	struct module *module = body->map->module;
	vector_each(branch, &body->leaving) {
		const struct function *other = doubtful_entry_at(body, branch->target);
		if (other && is_used_as_part(body, other))
			return other;
	}
	uint64_t tried = 0;
	vector_each(target, &body->table_escapes) {
		const struct function *other = *target == tried ? NULL : doubtful_entry_at(body, *target);
		if (other && jumps_back(body, other))
			return other;
		tried = *target;
	}
	if (!body->indirect_jumps.count && !body->facts.has_landing_pads)
		return NULL;
	vector_each(suspect, &body->suspects) {
		if (suspect->kind != SIGHTED_JUMP || suspect->target == body->entry ||
		    body_part(body, suspect->source))
			continue;
		const struct function *other = module_function_at(module, suspect->source);
		struct instruction source;
		if (other && !other->is_entry && !other->is_plt &&
		    reference_confirm(body->map, suspect, &source))
			return other;
	}
	return NULL;
}

void arrivals_from_opaque(struct body *body, const struct part *part, uint64_t start, uint64_t end)
{
	const struct code_map *map = body->map;
	const struct scanned_code *section = code_section_at(map, part->start);
	sightings found = { 0 };
	size_t from = start - section->address;
	size_t to = end - section->address;
	scan_long_references(section, from, to, map->low, map->high, &found);
	scan_short_branches(section, from, to, map->low, map->high, &found);
	vector_each(sighting, &found)
		body_mark(body, sighting->target, BYTE_PINNED);
	vector_free(&found);
	body_mark(body, end, BYTE_PINNED);
}

static void sort_out_suspects(struct body *body)
{
	size_t kept = 0;
	vector_each(suspect, &body->suspects) {
		if (suspect->kind == SIGHTED_JUMP && body_part(body, suspect->source))
			continue;
		if (suspect->kind == SIGHTED_JUMP && suspect->target == body->entry) {
			vector_push(&body->jumps_to_entry, *suspect);
			continue;
		}
		size_t spread = suspect->kind == SIGHTED_OPERAND ? WIDEST_IMMEDIATE + WIDEST_ACCESS : 1;
		mark_range(body, suspect->target, spread, BYTE_SUSPECTED);
		body->suspects.items[kept++] = *suspect;
	}
	body->suspects.count = kept;
}

void arrivals_finish(struct body *body)
{
	vector_each(address, &body->taken) {
		if (*address != body->entry && body_part(body, *address)) {
			body_mark(body, *address, BYTE_PINNED);
			body->facts.takes_labels = true;
		}
	}
	vector_each(address, &body->accessed)
		mark_range(body, *address, WIDEST_ACCESS, BYTE_FROZEN);
	sort_out_suspects(body);
	vector_each(orphan, &body->orphans)
		body->facts.is_blind |=
			!(*part_mark(body_part(body, *orphan), *orphan) & (BYTE_LISTED | BYTE_TARGET));
	for (size_t p = 0; body->indirect_jumps.count && !(body->scope & BODY_LOCAL) && p < body->part_count;
	     p++) {
		const uint64_t *pointers;
		size_t count = addresses_within(module_data_pointers(body->map->module), body->parts[p].start,
						body->parts[p].end, &pointers);
		for (size_t i = 0; i < count; i++)
			body->facts.has_listed |=
				pointers[i] != body->entry && starts_instruction(body, pointers[i]);
	}
}

// Marks what a suspect turns out to do, and takes it off the list.
static void settle(struct body *body, struct sighting *suspect)
{
	struct instruction source;
	if (reference_confirm(body->map, suspect, &source)) {
		uint64_t target = instruction_target(&source);
		if (source.form.is_direct || source.form.operation == DOES_ADDRESS)
			body_mark(body, target, BYTE_PINNED);
		else
			mark_range(body, target, WIDEST_ACCESS, BYTE_FROZEN);
		body->facts.is_shared |= source.form.is_direct && target != body->entry;
	}
	*suspect = body->suspects.items[--body->suspects.count];
}

static unsigned union_of_marks(const struct part *part, uint64_t address, size_t size)
{
	unsigned marks = 0;
	for (size_t i = 0; i < size; i++)
		marks |= *part_mark(part, address + i);
	return marks;
}

unsigned body_marks(struct body *body, const struct part *part, uint64_t address, size_t size)
{
	unsigned marks = union_of_marks(part, address, size);
	if (!(marks & BYTE_SUSPECTED))
		return marks;
	for (size_t i = body->suspects.count; i-- > 0;) {
		struct sighting *suspect = &body->suspects.items[i];
		size_t spread = suspect->kind == SIGHTED_OPERAND ? WIDEST_IMMEDIATE + WIDEST_ACCESS : 1;
		if (suspect->target < address + size && suspect->target + spread > address)
			settle(body, suspect);
	}
	for (size_t i = 0; i < size; i++)
		*part_mark(part, address + i) &= (uint16_t)~BYTE_SUSPECTED;
	return union_of_marks(part, address, size);
}

bool body_is_shared(struct body *body)
{
	for (size_t i = body->suspects.count; !body->facts.is_shared && i-- > 0;) {
		struct sighting *suspect = &body->suspects.items[i];
		uint64_t target = suspect->target;
		bool may_be_code = starts_instruction(body, target) || body->facts.has_opaque ||
				   (*part_mark(body_part(body, target), target) & BYTE_PADDING);
		if (suspect->kind != SIGHTED_OPERAND && may_be_code)
			settle(body, suspect);
	}
	return body->facts.is_shared;
}

static bool is_adopted_by(struct body *body, uint64_t owner_address, size_t *tries)
{
	const struct function *owner = module_function_at(body->map->module, owner_address);
	if (!owner || !owner->is_entry || ++*tries > MOST_OWNERS_TRIED)
		return false;
	struct body other = { 0 };
	bool is_adopted = body_analyze(&other, body->map, owner, 0) && body_part(&other, body->entry);
	body_free(&other);
	return is_adopted;
}

bool body_is_cold_part(struct body *body)
{
	if (references_show_function(body->map, body->parts[0].function))
		return false;
	size_t tries = 0;
	vector_each(branch, &body->leaving) {
		const struct function *other = module_function_at(body->map->module, branch->target);
		if (other && other->address != branch->target && is_adopted_by(body, branch->target, &tries))
			return true;
	}
	tries = 0;
	struct instruction source;
	vector_each(jump, &body->jumps_to_entry)
		if (reference_confirm(body->map, jump, &source) && is_adopted_by(body, jump->source, &tries))
			return true;
	return false;
}
