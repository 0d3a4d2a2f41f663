#include "patch/analysis/code_map.h"

#include "arch/x86_64/effects.h"
#include "patch/analysis/references.h"

enum {
	GUESS_LEAD = 48,     // bytes in which runs of instructions may come to agree
	LONGEST_SWEEP = 256, // beyond this, try guessing first
	LONGEST_SURE_SWEEP = 4096,
	FLAGS_LOOKAHEAD = 24, // instructions
};

void code_map_init(struct code_map *map, struct module *module)
{
	*map = (struct code_map){ .module = module };
	size_t count;
	const struct address_range *ranges = module_code_sections(module, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t available;
		const uint8_t *bytes = module_bytes(module, ranges[i].address, &available);
		if (!bytes || !ranges[i].size || ranges[i].address < map->high)
			continue;
		uint64_t size = ranges[i].size < available ? ranges[i].size : available;
		if (!map->sections.count)
			map->low = ranges[i].address;
		map->high = ranges[i].address + size;
		vector_push(&map->sections, (struct scanned_code){ bytes, ranges[i].address, size });
	}
	if (map->high - map->low > INT32_MAX || map->high > INT64_MAX)
		map->sections.count = map->low = map->high = 0;
	map->decoder = decoder_create();
}

void code_map_clear(struct code_map *map)
{
	references_destroy(map->references);
	decoder_destroy(map->decoder);
	vector_free(&map->sections);
	free(map->claimed);
}

const struct scanned_code *code_section_at(const struct code_map *map, uint64_t address)
{
	const struct scanned_code *sections = map->sections.items;
	size_t low = 0;
	size_t high = map->sections.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (address < sections[middle].address)
			high = middle;
		else if (address - sections[middle].address >= sections[middle].size)
			low = middle + 1;
		else
			return &sections[middle];
	}
	return NULL;
}

bool code_decode(struct code_map *map, uint64_t address, struct instruction *instruction)
{
	const struct scanned_code *section = code_section_at(map, address);
	if (!section)
		return false;
	size_t offset = address - section->address;
	return decode_instruction(map->decoder, section->bytes + offset, section->size - offset, address,
				  instruction);
}

const struct function *code_functions_from(struct code_map *map, uint64_t address,
					   const struct function **end_ret)
{
	static const struct function none;
	size_t count;
	const struct function *functions = module_functions(map->module, &count);
	if (!count)
		return *end_ret = &none;
	size_t i = count_below_key(functions, count, sizeof(*functions), address);
	*end_ret = functions + count;
	return functions + i - (i > 0 && function_end(&functions[i - 1]) > address);
}

// Follows every run that starts in the first `seeds` bytes from `from`.
static unsigned starts_of_runs(struct code_map *map, const struct scanned_code *section, uint64_t from,
			       unsigned seeds, uint64_t address)
{
	unsigned starts = 0;
	uint32_t pending = (1U << seeds) - 1;
	for (uint64_t at = from; pending;) {
		unsigned skip = (unsigned)__builtin_ctz(pending);
		at += skip;
		if (at > address)
			break;
		pending = pending >> skip & ~1U;
		size_t offset = at - section->address;
		size_t size = decode_size(map->decoder, section->bytes + offset, section->size - offset);
		if (size && at + size > address)
			starts |= 1U << (address - at);
		else if (size)
			pending |= 1U << size;
	}
	return starts;
}

unsigned code_guess_starts(struct code_map *map, uint64_t address)
{
	const struct scanned_code *section = code_section_at(map, address);
	if (!section)
		return 0;
	uint64_t from = address - section->address > GUESS_LEAD ? address - GUESS_LEAD : section->address;
	return starts_of_runs(map, section, from, LONGEST_INSTRUCTION, address);
}

// The nearest place at or before the address where a function or the section starts, or a function ends.
static uint64_t anchor_before(struct code_map *map, const struct scanned_code *section, uint64_t address)
{
	size_t count;
	const struct function *functions = module_functions(map->module, &count);
	size_t after = count_below_key(functions, count, sizeof(*functions), address + 1);
	if (after == 0 || functions[after - 1].address < section->address)
		return section->address;
	const struct function *last = &functions[after - 1];
	// A signal return's unwind entry starts a byte early, which may be within an instruction.
	uint64_t start = last->address + (last->is_signal_frame && address > last->address);
	return function_end(last) <= address ? function_end(last) : start;
}

unsigned code_find_starts(struct code_map *map, uint64_t address)
{
	const struct scanned_code *section = code_section_at(map, address);
	if (!section)
		return 0;
	uint64_t at = anchor_before(map, section, address);
	if (address - at > LONGEST_SWEEP) {
		unsigned guesses = code_guess_starts(map, address);
		if (!(guesses & (guesses - 1)) || address - at > LONGEST_SURE_SWEEP)
			return guesses;
	}
	struct instruction i;
	for (;; at = instruction_end(&i)) {
		size_t offset = at - section->address;
		if (!decode_instruction(map->decoder, section->bytes + offset, section->size - offset, at,
					&i) ||
		    i.form.is_odd)
			return code_guess_starts(map, address);
		if (instruction_end(&i) > address)
			return 1U << (address - at);
	}
}

bool code_flags_are_dead(struct code_map *map, uint64_t address)
{
	unsigned live = ALL_STATUS_FLAGS;
	for (int n = 0; n < FLAGS_LOOKAHEAD; n++) {
		struct instruction i;
		if (!code_decode(map, address, &i) || (i.form.flags_read & live))
			return false;
		live &= ~flags_surely_written(&i);
		if (!live)
			return true;
		if (i.form.flow == FLOW_JUMP || i.form.flow == FLOW_CALL)
			address = instruction_target(&i);
		else if (i.form.flow == FLOW_NEXT)
			address = instruction_end(&i);
		else
			return false;
	}
	return false;
}

uint8_t *code_bitmap(const struct code_map *map)
{
	return allocate((map->high - map->low) / 8 + 1, 1);
}

bool code_is_claimed(const struct code_map *map, uint64_t address, uint64_t size)
{
	for (uint64_t i = 0; map->claimed && i < size; i++)
		if (code_bit(map, map->claimed, address + i))
			return true;
	return false;
}

void code_set_claimed(struct code_map *map, struct address_range range, bool claimed)
{
	if (!map->claimed)
		map->claimed = code_bitmap(map);
	for (uint64_t bit = range.address - map->low; range.size--; bit++) {
		uint8_t *byte = &map->claimed[bit / 8];
		*byte = (uint8_t)((*byte & ~(1U << bit % 8)) | (unsigned)claimed << bit % 8);
	}
}
