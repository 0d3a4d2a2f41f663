#include "patch/analysis/references.h"

enum { BUCKET_SHIFT = 8, SCAN_STEP = 4096 };

// Addresses are offsets from the lowest code.
struct suspect {
	uint32_t source, target;
	uint32_t next : 30; // in the same bucket, counted from 1
	uint32_t kind : 2;
};

struct references {
	VECTOR(struct suspect) suspects;
	uint32_t *buckets;     // by target
	uint8_t *entries;      // a bit for each byte, set where an entry starts
	uint8_t *used;         // and there, whether it is called or its address is taken
	uint64_t *label_reach; // the farthest end of any label up to this one
};

void references_destroy(struct references *references)
{
	if (!references)
		return;
	vector_free(&references->suspects);
	free(references->buckets);
	free(references->entries);
	free(references->used);
	free(references->label_reach);
	free(references);
}

// Most sightings stay within their function or call an entry. Which ones is unpredictable, so these two sift
// without branching, and return how many are left.
static size_t sift_internal(struct sighting *items, size_t count, const struct function **function,
			    const struct function *end)
{
	size_t kept = 0;
	uint64_t start = 0;
	uint64_t limit = 0;
	for (size_t i = 0; i < count; i++) {
		struct sighting sighting = items[i];
		if (sighting.source >= limit) {
			while (*function < end && function_end(*function) <= sighting.source)
				++*function;
			start = *function < end ? (*function)->address : UINT64_MAX;
			limit = *function < end ? function_end(*function) : UINT64_MAX;
		}
		items[kept] = sighting;
		kept += (sighting.source < start) | (sighting.target - start >= limit - start) |
			(sighting.target - start < PROLOGUE_SIZE);
	}
	return kept;
}

static size_t sift_uses(const struct code_map *map, struct sighting *items, size_t count)
{
	const uint8_t *entries = map->references->entries;
	uint8_t *used = map->references->used;
	uint64_t low = map->low;
	size_t kept = 0;
	for (size_t i = 0; i < count; i++) {
		struct sighting sighting = items[i];
		uint64_t bit = sighting.target - low;
		unsigned use = entries[bit / 8] & (unsigned)(sighting.kind != SIGHTED_JUMP) << bit % 8;
		used[bit / 8] |= (uint8_t)use;
		items[kept] = sighting;
		kept += !use;
	}
	return kept;
}

static void keep(struct code_map *map, const struct sighting *sighting)
{
	struct references *references = map->references;
	uint32_t target = (uint32_t)(sighting->target - map->low);
	uint32_t *bucket = &references->buckets[target >> BUCKET_SHIFT];
	vector_push(&references->suspects, (struct suspect){ (uint32_t)(sighting->source - map->low), target,
							     *bucket, sighting->kind });
	*bucket = (uint32_t)references->suspects.count;
}

static void scan_section(struct code_map *map, const struct scanned_code *section)
{
	const struct function *end;
	const struct function *function = code_functions_from(map, section->address, &end);
	sightings found = { 0 };
	for (size_t from = 0; from < section->size; from += SCAN_STEP) {
		size_t to = section->size - from > SCAN_STEP ? from + SCAN_STEP : section->size;
		found.count = 0;
		scan_long_references(section, from, to, map->low, map->high, &found);
		found.count =
			sift_uses(map, found.items, sift_internal(found.items, found.count, &function, end));
		vector_each(sighting, &found)
			keep(map, sighting);
	}
	vector_free(&found);
}

static struct references *references_of(struct code_map *map)
{
	if (map->references)
		return map->references;
	struct references *references = map->references = allocate(1, sizeof(*references));
	references->buckets = allocate(((map->high - map->low) >> BUCKET_SHIFT) + 1, sizeof(uint32_t));
	references->entries = code_bitmap(map);
	references->used = code_bitmap(map);
	const struct function *end;
	for (const struct function *f = code_functions_from(map, map->low, &end); f < end; f++)
		if (f->is_entry && f->address >= map->low && f->address < map->high)
			code_set_bit(map, references->entries, f->address);
	vector_each(section, &map->sections)
		scan_section(map, section);
	return references;
}

void short_branches_to(struct code_map *map, uint64_t start, uint64_t end, sightings *found)
{
	const struct scanned_code *section = code_section_at(map, start);
	if (!section)
		return;
	size_t first = start - section->address;
	size_t last = end - section->address;
	size_t from = first > SHORT_BRANCH_REACH ? first - SHORT_BRANCH_REACH : 0;
	size_t to = last + SHORT_BRANCH_REACH < section->size ? last + SHORT_BRANCH_REACH : section->size;
	scan_short_branches(section, from, first, start, end, found);
	scan_short_branches(section, last, to, start, end, found);
}

void references_to(struct code_map *map, uint64_t start, uint64_t end, sightings *found)
{
	const struct references *references = references_of(map);
	uint64_t last = (end - 1 - map->low) >> BUCKET_SHIFT;
	for (uint64_t bucket = (start - map->low) >> BUCKET_SHIFT; bucket <= last; bucket++) {
		for (uint32_t next = references->buckets[bucket]; next;) {
			const struct suspect *suspect = &references->suspects.items[next - 1];
			struct sighting sighting = { map->low + suspect->source, map->low + suspect->target,
						     suspect->kind };
			if (sighting.target - start < end - start && sighting.source - start >= end - start)
				vector_push(found, sighting);
			next = suspect->next;
		}
	}
	short_branches_to(map, start, end, found);
}

static bool explains(const struct instruction *i, const struct sighting *suspect)
{
	uint64_t field = suspect->source + 1 - i->address;
	if (suspect->kind == SIGHTED_OPERAND)
		return i->form.is_pc_relative && i->form.displacement_at == field;
	return i->form.is_direct && i->form.immediate_at == field && instruction_target(i) == suspect->target;
}

bool reference_confirm(struct code_map *map, const struct sighting *suspect, struct instruction *source_ret)
{
	for (unsigned starts = code_find_starts(map, suspect->source); starts; starts &= starts - 1)
		if (code_decode(map, suspect->source - (unsigned)__builtin_ctz(starts), source_ret) &&
		    explains(source_ret, suspect))
			return true;
	return false;
}

size_t addresses_within(const address_list *list, uint64_t start, uint64_t end, const uint64_t **first_ret)
{
	size_t first = count_below_key(list->items, list->count, sizeof(uint64_t), start);
	size_t count = 0;
	while (first + count < list->count && list->items[first + count] < end)
		count++;
	*first_ret = count ? list->items + first : NULL;
	return count;
}

bool references_show_function(struct code_map *map, const struct function *entry)
{
	uint64_t address = entry->address;
	if (address < map->low || address >= map->high || code_bit(map, references_of(map)->used, address))
		return true;
	size_t count;
	const struct label *labels = module_labels(map->module, &count);
	size_t label = count_below_key(labels, count, sizeof(*labels), address);
	return label < count && labels[label].address == address;
}

bool labels_touch(struct code_map *map, uint64_t start, uint64_t end)
{
	struct references *references = references_of(map);
	size_t count;
	const struct label *labels = module_labels(map->module, &count);
	if (!references->label_reach) {
		references->label_reach = allocate(count + 1, sizeof(uint64_t));
		uint64_t reach = 0;
		for (size_t i = 0; i < count; i++) {
			uint64_t label_end = labels[i].address + (labels[i].size ? labels[i].size : 1);
			reach = references->label_reach[i] = label_end > reach ? label_end : reach;
		}
	}
	size_t after = count_below_key(labels, count, sizeof(*labels), end);
	return after > 0 && references->label_reach[after - 1] > start;
}
