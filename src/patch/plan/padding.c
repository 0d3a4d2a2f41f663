#include "patch/plan/padding.h"

#include "arch/x86_64/relocate.h"
#include "patch/analysis/references.h"

enum {
	LONGEST_PADDING = 4096,    // that is looked at
	LARGEST_NEIGHBOUR = 16384, // that is analysed for the sake of its padding
	CODE_ALIGNMENT = 16,
	// What a final `ret` needs behind it to become a jump.
	OVERRUN = JUMP_SIZE - 1,
};

static bool follows_dead_end(struct code_map *map, uint64_t address)
{
	unsigned starts = code_find_starts(map, address - 1);
	struct instruction last;
	return starts && !(starts & (starts - 1)) &&
	       code_decode(map, address - 1 - (unsigned)__builtin_ctz(starts), &last) &&
	       instruction_end(&last) == address && !falls_through(&last);
}

static bool is_referred_to(struct code_map *map, uint64_t start, uint64_t end)
{
	const uint64_t *found;
	if (labels_touch(map, start, end) ||
	    addresses_within(module_data_pointers(map->module), start, end, &found) ||
	    addresses_within(module_landing_pads(map->module), start, end, &found) ||
	    addresses_within(module_text_relocations(map->module), start - 7, end, &found))
		return true;
	sightings suspects = { 0 };
	references_to(map, start, end, &suspects);
	bool is_confirmed = false;
	struct instruction source;
	vector_each(suspect, &suspects)
		is_confirmed = is_confirmed || reference_confirm(map, suspect, &source);
	vector_free(&suspects);
	return is_confirmed;
}

// The end of the filler that starts at an address outside any function. Filler that neither reaches the next
// function or symbol nor aligns anything is something else.
static uint64_t end_of_filler(struct code_map *map, uint64_t start)
{
	const struct scanned_code *section = code_section_at(map, start - 1);
	if (!section)
		return start;
	const struct function *last;
	const struct function *next = code_functions_from(map, start, &last);
	uint64_t limit = section->address + section->size;
	if (next < last && next->address < limit)
		limit = next->address;
	size_t count;
	const struct label *labels = module_labels(map->module, &count);
	size_t label = count_below_key(labels, count, sizeof(*labels), start);
	if (label < count && labels[label].address < limit)
		limit = labels[label].address;
	uint64_t end = start;
	struct instruction i;
	for (uint64_t at = start; at < limit && at - start < LONGEST_PADDING && code_decode(map, at, &i) &&
				  is_filler(&i) && instruction_end(&i) <= limit;) {
		at = instruction_end(&i);
		if (at == limit || at % CODE_ALIGNMENT == 0)
			end = at;
	}
	return end;
}

static bool is_free_inside(struct body *body, const struct part *part, uint64_t address, size_t size)
{
	if (body->facts.takes_labels)
		return false;
	// Whatever reaches padding runs on through the rest of it.
	uint64_t start = address;
	while (start > part->start && (*part_mark(part, start - 1) & BYTE_PADDING))
		start--;
	for (size_t i = 0; i < size; i++)
		if (!(*part_mark(part, address + i) & BYTE_PADDING))
			return false;
	return !(body_marks(body, part, start, address + size - start) & (BYTE_PINNED | BYTE_FROZEN)) &&
	       !code_is_claimed(body->map, address, size);
}

bool padding_is_free(struct body *body, const struct part *part, uint64_t address, size_t size)
{
	if (address + size <= part->end)
		return is_free_inside(body, part, address, size);
	if (address < part->end && !is_free_inside(body, part, address, part->end - address))
		return false;
	uint64_t end = end_of_filler(body->map, part->end);
	return address + size <= end && !code_is_claimed(body->map, part->end, address + size - part->end) &&
	       !is_referred_to(body->map, part->end, end);
}

struct island_search {
	uint64_t first, last; // where it may start
	uint64_t best;
	enum { NO_ISLAND, TAKES_NEEDED_ROOM, TAKES_USEFUL_ROOM, HARMLESS } rank;
};

static bool find_inside(struct body *body, const struct part *part, struct island_search *search)
{
	if (part->end - part->start < JUMP_SIZE)
		return false;
	uint64_t first = search->first > part->start ? search->first : part->start;
	uint64_t last = search->last < part->end - JUMP_SIZE ? search->last : part->end - JUMP_SIZE;
	for (uint64_t at = last; at >= first && at <= last; at--) {
		if ((*part_mark(part, at) & BYTE_PADDING) && is_free_inside(body, part, at, JUMP_SIZE)) {
			search->best = at;
			return true;
		}
	}
	return false;
}

// Islands are taken from the far end, which leaves the near one to the code that the padding follows.
static void find_behind(struct body *body, uint64_t start, uint64_t code_size, struct island_search *search)
{
	struct code_map *map = body->map;
	uint64_t end = end_of_filler(map, start);
	if (end - start < JUMP_SIZE)
		return;
	uint64_t first = search->first > start ? search->first : start;
	uint64_t at = search->last < end - JUMP_SIZE ? search->last : end - JUMP_SIZE;
	while (at >= first && code_is_claimed(map, at, JUMP_SIZE))
		at--;
	if (at < first)
		return;
	bool is_harmless =
		at - start >= OVERRUN || body_part(body, start - 1) || code_is_claimed(map, start - 1, 1);
	unsigned rank = is_harmless                            ? HARMLESS
			: code_size + (at - start) < JUMP_SIZE ? TAKES_NEEDED_ROOM
							       : TAKES_USEFUL_ROOM;
	if (rank > search->rank && follows_dead_end(map, start) && !is_referred_to(map, start, end)) {
		search->best = at;
		search->rank = rank;
	}
}

// Assemblers jump over long padding, and code that nothing describes has padding of its own.
static void find_in_gap(struct body *body, uint64_t start, uint64_t end, struct island_search *search)
{
	if (search->first > start + LONGEST_PADDING)
		return;
	struct instruction i;
	for (uint64_t at = start; at < end && at < search->last && search->rank != HARMLESS &&
				  code_decode(body->map, at, &i) && !i.form.is_odd;
	     at = instruction_end(&i))
		if (!falls_through(&i))
			find_behind(body, instruction_end(&i), JUMP_SIZE, search);
}

static bool has_long_filler(struct code_map *map, const struct function *function,
			    const struct island_search *search)
{
	uint64_t first = search->first > function->address ? search->first : function->address;
	struct instruction i;
	for (uint64_t at = first; at <= search->last && at + JUMP_SIZE <= function_end(function); at++) {
		uint64_t end = at;
		while (end < at + JUMP_SIZE && code_decode(map, end, &i) && is_filler(&i))
			end = instruction_end(&i);
		if (end >= at + JUMP_SIZE && !code_is_claimed(map, at, JUMP_SIZE))
			return true;
	}
	return false;
}

static void find_in_neighbour(struct body *body, const struct function *function,
			      struct island_search *search)
{
	if (function->is_plt || function->size > LARGEST_NEIGHBOUR || body_part(body, function->address) ||
	    !has_long_filler(body->map, function, search))
		return;
	struct body neighbour = { 0 };
	if (body_analyze(&neighbour, body->map, function, BODY_ALL_CODE) &&
	    find_inside(&neighbour, &neighbour.parts[0], search))
		search->rank = HARMLESS;
	body_free(&neighbour);
}

bool padding_find_island(struct body *body, uint64_t hop, bool is_thorough, uint64_t *island_ret)
{
	uint64_t from = hop + HOP_SIZE;
	struct island_search search = { .first = from > HOP_REACH ? from - HOP_REACH : 1,
					.last = from + HOP_REACH - 1 };
	for (size_t i = 0; search.rank != HARMLESS && i < body->part_count; i++)
		if (find_inside(body, &body->parts[i], &search))
			search.rank = HARMLESS;
	const struct part *own = body_part(body, hop);
	if (search.rank != HARMLESS)
		find_behind(body, own->end, own->end - own->start, &search);
	size_t count;
	const struct function *functions = module_functions(body->map->module, &count);
	size_t first = count_below_key(functions, count, sizeof(*functions), search.first);
	first -= first > 0;
	for (size_t i = first; search.rank != HARMLESS && i < count && functions[i].address <= search.last;
	     i++) {
		uint64_t end = function_end(&functions[i]);
		find_behind(body, end, functions[i].size, &search);
		find_in_gap(body, end, i + 1 < count ? functions[i + 1].address : UINT64_MAX, &search);
	}
	for (size_t i = first; is_thorough && search.rank <= TAKES_NEEDED_ROOM && i < count &&
			       functions[i].address <= search.last;
	     i++)
		find_in_neighbour(body, &functions[i], &search);
	*island_ret = search.best;
	return search.rank != NO_ISLAND;
}
