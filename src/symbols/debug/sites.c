// Entries, inlined copies and statements.
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>

#include "symbols/debug/internal.h"

static struct site *make_site(struct debug *debug, enum debug_site_kind kind, struct copy copy,
			      struct moment at)
{
	struct site *site = debug_new(debug, struct site);
	const char *name = die_qualified_name(debug, &copy.die);
	site->public = (struct debug_site){ .kind = kind,
					    .address = at.address,
					    .function = name ? name : "",
					    .file = die_file(&copy.die),
					    .line = die_line(&copy.die) };
	site->copy = copy;
	site->view = at.view;
	return site;
}

bool debug_entry(struct debug *debug, uint64_t address, const struct debug_site **site_ret, struct error *err)
{
	struct site *site = map_get(debug->entries, address);
	if (!site) {
		Dwarf_Die function;
		struct moment start;
		if (!debug_function_at(debug, address, &function, err))
			return false;
		if (!die_start(debug, &function, &start) || start.address != address)
			return fail(err,
				    "by the debug information of %s, 0x%" PRIx64
				    " is not where a function starts",
				    debug->module->path, address);
		site = make_site(debug, SITE_ENTRY, (struct copy){ function, function }, start);
		map_put(debug->entries, address, site);
	}
	*site_ret = &site->public;
	return true;
}

static bool is_closure(const char *name)
{
	return !name || name[0] == '{' || strncmp(name, "operator()", strlen("operator()")) == 0;
}

// DWARF does not say where a function's source ends, but it is before the next one starts.
static unsigned line_limit(struct debug *debug, struct copy *copy, const char *file, unsigned declared)
{
	struct unit *unit = unit_with_code(debug, &copy->outer);
	if (needs_building(&unit->built.definitions)) {
		vector_each(source, &unit->sources) {
			if (!is_closure(dwarf_diename(source)) && !die_flag(source, DW_AT_artificial))
				vector_push(&unit->definitions,
					    (struct definition){ die_line(source), die_file(source) });
		}
		keyed_sort(&unit->definitions);
	}
	for (size_t i = keyed_count_below(&unit->definitions, declared + 1ULL); i < unit->definitions.count;
	     i++) {
		if (strcmp(unit->definitions.items[i].file, file) == 0)
			return (unsigned)unit->definitions.items[i].line;
	}
	return UINT_MAX;
}

typedef VECTOR(struct row) row_list;

// The rows within a copy's code that come from its own source, and not from what was inlined into it.
static void own_rows(struct debug *debug, struct copy *copy, row_list *found)
{
	const char *file = die_file(&copy->die);
	unsigned declared = die_line(&copy->die), limit = line_limit(debug, copy, file, declared);
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(&copy->die, next, &base, &start, &end)) > 0;) {
		if (!module_code_section_at(debug->module, start))
			continue;
		struct rows rows = rows_from(&copy->outer, start);
		// GCC gives an empty range to statements that need no instruction of their own.
		for (struct row row; rows_next(&rows, &row) && row.at.address < MAX(end, start + 1);) {
			if (!row.ends_sequence && row.line && row.line >= declared && row.line < limit &&
			    strcmp(row.file, file) == 0)
				vector_push(found, row);
		}
	}
}

static bool copy_matches_place(struct debug *debug, struct copy copy, const struct debug_pattern *pattern)
{
	if (pattern->file && !file_matches(pattern->file, die_file(&copy.die)))
		return false;
	if (!pattern->lines)
		return true;
	unsigned declared = die_line(&copy.die), last = declared;
	row_list rows = { 0 };
	own_rows(debug, &copy, &rows);
	vector_each(row, &rows)
		last = MAX(last, row->line);
	vector_free(&rows);
	return lines_match(pattern, declared, declared, last);
}

bool debug_site_matches(struct debug *debug, const struct debug_site *site,
			const struct debug_pattern *pattern)
{
	return copy_matches_place(debug, ((const struct site *)site)->copy, pattern);
}

static bool name_matches(struct debug *debug, Dwarf_Die *function, const char *glob)
{
	const char *name = dwarf_diename(function);
	if (!name)
		return false;
	// A name without wildcards can only match if it ends in the function's own, which is quick to see.
	bool may_be_qualified = strpbrk(glob, "*?[") || strstr(glob, name);
	const char *qualified = may_be_qualified ? die_qualified_name(debug, function) : NULL;
	if (qualified && fnmatch(glob, qualified, 0) == 0)
		return true;
	Dwarf_Attribute found;
	const char *symbol = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &found));
	return symbol && fnmatch(glob, symbol, 0) == 0;
}

static int compare_sites(const void *a, const void *b)
{
	const struct site *x = *(const struct site *const *)a, *y = *(const struct site *const *)b;
	if (x->public.address != y->public.address)
		return x->public.address < y->public.address ? -1 : 1;
	return (x->view > y->view) - (x->view < y->view);
}

static void sort_sites_from(debug_sites *sites, size_t first)
{
	if (sites->count > first)
		qsort(sites->items + first, sites->count - first, sizeof(*sites->items), compare_sites);
}

// Every unit that uses an inline function of C++ describes it, and the linker keeps the code of one.
static bool owns(struct debug *debug, const Dwarf_Die *unit, uint64_t address)
{
	const struct span *owner = span_at(&debug->unit_spans, address);
	return owner && owner->die.cu == unit->cu;
}

// GCC describes the part that it split off a function, and then inlined back, as a copy of that function
// which the function calls from its own declaration.
static bool is_rejoined_part(Dwarf_Die *copy)
{
	uint64_t line, column, call_line, call_column;
	return !dwarf_hasattr(copy, DW_AT_entry_pc) && die_number(copy, DW_AT_decl_line, &line) &&
	       die_number(copy, DW_AT_call_line, &call_line) && line == call_line &&
	       die_number(copy, DW_AT_decl_column, &column) &&
	       die_number(copy, DW_AT_call_column, &call_column) && column == call_column;
}

bool debug_inlined(struct debug *debug, const struct debug_pattern *pattern, debug_sites *sites,
		   struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	size_t first = sites->count;
	vector_each(die, debug_units(debug)) {
		struct unit *unit = unit_with_code(debug, die);
		vector_each(copy, &unit->inlined) {
			struct moment start;
			if (name_matches(debug, &copy->die, pattern->function) &&
			    !is_rejoined_part(&copy->die) && copy_matches_place(debug, *copy, pattern) &&
			    die_start(debug, &copy->die, &start) && owns(debug, die, start.address))
				vector_push(sites, &make_site(debug, SITE_INLINED, *copy, start)->public);
		}
	}
	sort_sites_from(sites, first);
	return true;
}

void debug_inlined_code(const struct debug_site *site, address_ranges *ranges)
{
	Dwarf_Die die = ((const struct site *)site)->copy.die;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;)
		if (start < end)
			vector_push(ranges, (struct address_range){ start, end - start });
}

struct statement_search {
	const struct debug_pattern *pattern;
	debug_sites *sites;
	unsigned before, after; // the nearest lines with code around those asked for, or 0
};

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	if (x->line != y->line)
		return x->line < y->line ? -1 : 1;
	// The order in which they were found, so that a cold part comes after the hot one.
	return (x->order > y->order) - (x->order < y->order);
}

static void add_statement(struct debug *debug, struct statement_search *search, struct copy copy,
			  const struct row *row)
{
	struct site *site = make_site(debug, SITE_STATEMENT, copy, row->at);
	site->public.line = row->line;
	vector_push(search->sites, &site->public);
}

static void add_statements(struct debug *debug, struct statement_search *search, struct copy copy)
{
	const struct debug_pattern *pattern = search->pattern;
	if (!name_matches(debug, &copy.die, pattern->function) ||
	    (pattern->file && !file_matches(pattern->file, die_file(&copy.die))))
		return;
	row_list rows = { 0 };
	own_rows(debug, &copy, &rows);
	vector_each(row, &rows)
		row->order = (size_t)(row - rows.items);
	if (pattern->lines)
		vector_sort(&rows, compare_rows);

	unsigned declared = die_line(&copy.die), previous = 0;
	bool is_spanned =
		rows.count && lines_match(pattern, declared, declared, rows.items[rows.count - 1].line);
	vector_each(row, &rows) {
		if (!row->is_statement || row->line == previous)
			continue;
		previous = row->line;
		if (lines_match(pattern, declared, row->line, row->line)) {
			add_statement(debug, search, copy, row);
			if (!pattern->lines)
				break;
		} else if (is_spanned && !lines_match(pattern, declared, 0, row->line)) {
			search->before = MAX(search->before, row->line);
		} else if (is_spanned && (!search->after || row->line < search->after)) {
			search->after = row->line;
		}
	}
	vector_free(&rows);
}

bool debug_statements(struct debug *debug, const struct debug_pattern *pattern, debug_sites *sites,
		      struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	size_t first = sites->count;
	struct statement_search search = { .pattern = pattern, .sites = sites };
	vector_each(die, debug_units(debug)) {
		struct unit *unit = unit_with_code(debug, die);
		vector_each(span, &unit->functions) {
			struct moment start;
			if (owns(debug, die, span->address) && die_start(debug, &span->die, &start) &&
			    start.address == span->address)
				add_statements(debug, &search, (struct copy){ span->die, span->die });
		}
		vector_each(copy, &unit->inlined) {
			struct moment start;
			if (die_start(debug, &copy->die, &start) && owns(debug, die, start.address))
				add_statements(debug, &search, *copy);
		}
	}
	sort_sites_from(sites, first);
	if (sites->count > first || !(search.before || search.after))
		return true;
	if (search.before && search.after)
		return fail(err, "there is no code for that line; the nearest are %u and %u", search.before,
			    search.after);
	return fail(err, "there is no code for that line; the nearest is %u",
		    MAX(search.before, search.after));
}

bool debug_statement_at(struct debug *debug, uint64_t address, const struct debug_site **site_ret,
			struct error *err)
{
	Dwarf_Die function;
	if (!debug_function_at(debug, address, &function, err))
		return false;
	struct copy copy = { function, function };
	die_list scopes = { 0 };
	scopes_at(function, address, &scopes);
	vector_each(scope, &scopes) {
		if (dwarf_tag(scope) == DW_TAG_inlined_subroutine)
			copy.die = *scope;
	}
	vector_free(&scopes);

	struct site *site = make_site(debug, SITE_STATEMENT, copy, (struct moment){ address, LAST_VIEW });
	struct debug_line line = { .file = "" };
	debug_line_at(debug, address, &line);
	site->public.file = line.file;
	site->public.line = line.line;
	*site_ret = &site->public;
	return true;
}
