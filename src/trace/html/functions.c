#include "trace/html/functions.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "base/table.h"
#include "trace/html/quote.h"
#include "trace/report/names.h"

enum {
	MOST_FUNCTIONS = 50000,
	MOST_NAME_BYTES = 500,
	// The first functions have that much each, and the rest share a budget.
	FAVOURED_FUNCTIONS = 1000,
	SHARED_NAME_BYTES = 2000000,
	MOST_MODULES = 1000,
	MOST_MODULE_BYTES = 100,
};

static int by_falling_total(const void *left, const void *right)
{
	const struct profile_row *a = left, *b = right;
	if (a->total_ns != b->total_ns)
		return a->total_ns < b->total_ns ? 1 : -1;
	if (a->calls != b->calls)
		return a->calls < b->calls ? 1 : -1;
	return (a->function > b->function) - (a->function < b->function);
}

// The greatest size to cut at, so that the names fit the budget that they share.
static size_t shared_name_limit(const struct trace *trace, const struct profile_row *rows, size_t count)
{
	size_t names_of_size[MOST_NAME_BYTES + 1] = { 0 }, longer = 0;
	for (size_t i = FAVOURED_FUNCTIONS; i < count; i++, longer++)
		names_of_size[quoted_size(trace->functions[rows[i].function].name, MOST_NAME_BYTES)]++;
	size_t limit = 0;
	for (size_t used = 0; limit < MOST_NAME_BYTES; limit++) {
		longer -= names_of_size[limit];
		if ((used += longer) > SHARED_NAME_BYTES)
			break;
	}
	return limit;
}

// Returns, to be freed, the module of each row.
static uint32_t *write_modules(FILE *out, const struct trace *trace, const struct profile_row *rows,
			       size_t count)
{
	uint32_t *modules = allocate(count, sizeof(*modules));
	const char *paths[MOST_MODULES];
	uint32_t path_count = 0;
	bool has_others = false;
	htab_t known = table_by_text(MOST_MODULES, NULL);
	fputs("\"modules\":[", out);
	for (size_t i = 0; i < count; i++) {
		const char *path = trace->functions[rows[i].function].module;
		const char **entry = htab_find(known, &path);
		if (!entry && path_count < MOST_MODULES) {
			fputs(path_count ? "," : "", out);
			quote(out, basename(path), MOST_MODULE_BYTES);
			entry = &paths[path_count++];
			*entry = path;
			table_add(known, entry);
		}
		modules[i] = entry ? entry - paths : MOST_MODULES;
		has_others |= !entry;
	}
	fputs(has_others ? ",\"(other modules)\"],\n" : "],\n", out);
	htab_delete(known);
	return modules;
}

int32_t *write_functions(FILE *out, const struct trace *trace, struct profile_row *rows, size_t count)
{
	if (count)
		qsort(rows, count, sizeof(*rows), by_falling_total);
	size_t listed = MIN(count, MOST_FUNCTIONS), names_cut = 0;
	size_t name_limit = shared_name_limit(trace, rows, listed);
	scoped_memory uint32_t *modules = write_modules(out, trace, rows, listed);
	int32_t *places = allocate(trace->function_count, sizeof(*places));
	for (size_t i = 0; i < trace->function_count; i++)
		places[i] = FUNCTION_UNLISTED;

	fputs("\"functions\":[", out);
	for (size_t i = 0; i < listed; i++) {
		const struct profile_row *row = &rows[i];
		places[row->function] = (int32_t)i;
		fputs(i ? ",[" : "[", out);
		names_cut += quote(out, trace->functions[row->function].name,
				   i < FAVOURED_FUNCTIONS ? MOST_NAME_BYTES : name_limit);
		bool is_timed = row->total_ns || row->untimed < row->calls;
		fprintf(out, ",%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%d]", modules[i], row->calls,
			row->total_ns, row->self_ns, is_timed);
	}
	fprintf(out, "],\n\"functionsLeftOut\":%zu,\"namesCut\":%zu,\n", count - listed, names_cut);
	return places;
}
