#include "control/select/callers.h"

#include "script/script.h"

static int compare_starts(const void *left, const void *right)
{
	const struct caller_range *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

// Leaves one range for each function.
static void merge(caller_ranges *ranges)
{
	size_t kept = 0;
	vector_sort(ranges, compare_starts);
	vector_each(range, ranges) {
		if (kept && ranges->items[kept - 1].start == range->start)
			ranges->items[kept - 1].globs |= range->globs;
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
}

static void add_cold_parts(struct module *module, caller_ranges *ranges)
{
	size_t count, entries = ranges->count;
	const struct function *functions = module_functions(module, &count);
	for (const struct function *part = functions; part < functions + count; part++) {
		const struct function *owner = part->is_entry ? NULL : module_cold_owner(module, part);
		const struct caller_range *range =
			owner ? bsearch(&(struct caller_range){ .start = (uint32_t)owner->address },
					ranges->items, entries, sizeof(*range), compare_starts)
			      : NULL;
		if (range)
			vector_push(ranges,
				    (struct caller_range){ (uint32_t)part->address, (uint32_t)part->size,
							   range->entry, range->globs });
	}
	merge(ranges);
}

uint32_t find_callers(const struct script *script, struct module *module, caller_ranges *ranges)
{
	uint32_t matched = 0;
	for (size_t glob = 0; glob < script->caller_globs.count; glob++) {
		function_matches matches = { 0 };
		module_match(module, script->caller_globs.items[glob], &matches);
		vector_each(match, &matches) {
			uint32_t start = (uint32_t)match->function->address;
			if (match->is_resolver)
				continue;
			vector_push(ranges, (struct caller_range){ start, (uint32_t)match->function->size,
								   start, 1U << glob });
			matched |= 1U << glob;
		}
		vector_free(&matches);
	}
	merge(ranges);
	if (matched)
		add_cold_parts(module, ranges);
	return matched;
}
