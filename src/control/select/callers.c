#include "control/select/callers.h"

#include "base/sorted.h"
#include "script/compiled/script.h"
#include "symbols/debug/debug.h"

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

static uint32_t find_functions(const struct script *script, struct module *module, caller_ranges *ranges)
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

// Where a copy of a function that matches a glob begins or ends.
struct edge {
	uint64_t address;
	uint32_t glob;
	int32_t change;
};

typedef VECTOR(struct edge) edge_list;

static void add_edges(struct debug *debug, const char *text, uint32_t glob, edge_list *edges)
{
	debug_sites sites = { 0 };
	address_ranges code = { 0 };
	struct error ignored;
	debug_inlined(debug, &(struct debug_pattern){ .function = text }, &sites, &ignored);
	vector_each(site, &sites)
		debug_inlined_code(*site, &code);
	vector_each(range, &code) {
		vector_push(edges, (struct edge){ range->address, glob, 1 });
		vector_push(edges, (struct edge){ range->address + range->size, glob, -1 });
	}
	vector_free(&sites);
	vector_free(&code);
}

// Copies nest, so they are cut into pieces that do not.
static uint32_t find_inlined(const struct script *script, struct debug *debug, caller_ranges *ranges)
{
	edge_list edges = { 0 };
	for (uint32_t glob = 0; glob < script->caller_globs.count; glob++)
		add_edges(debug, script->caller_globs.items[glob], glob, &edges);
	if (edges.count)
		sort_by_key(edges.items, edges.count, sizeof(*edges.items));
	int32_t open[CALLER_GLOB_LIMIT] = { 0 };
	uint32_t globs = 0, matched = 0;
	for (size_t i = 0; i + 1 < edges.count; i++) {
		const struct edge *edge = &edges.items[i];
		open[edge->glob] += edge->change;
		globs = open[edge->glob] > 0 ? globs | 1U << edge->glob : globs & ~(1U << edge->glob);
		matched |= globs;
		if (globs && edge[1].address > edge->address)
			vector_push(ranges, (struct caller_range){
						    (uint32_t)edge->address,
						    (uint32_t)(edge[1].address - edge->address), 0, globs });
	}
	vector_free(&edges);
	return matched;
}

uint32_t find_callers(const struct script *script, struct module *module, struct callers *callers)
{
	if (!script->caller_globs.count)
		return 0;
	// Whatever a backtrace can name, a glob can.
	struct debug *debug = debug_open(module);
	uint32_t matched = find_functions(script, debug_symbols(debug), &callers->functions);
	if (module_has_dwarf(module))
		matched |= find_inlined(script, debug, &callers->inlined);
	debug_close(debug);
	return matched;
}
