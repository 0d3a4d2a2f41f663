// Two traces seldom come from the same build, so a function may have moved, and its module may have another
// name. Functions are paired by the fewest of name, module's base name, address and path that leave no doubt.
#include "base/scoped.h"
#include "trace/report/names.h"
#include "trace/report/report.h"

#include <string.h>

enum likeness { SAME_NOTHING, SAME_NAME, SAME_BASE_NAME, SAME_ADDRESS, SAME_PATH };

struct entry {
	const struct trace_function *function;
	const char *label;
	bool is_base, is_met;
	struct profile_row row;
};

typedef VECTOR(struct entry) entry_vector;

static int compare_up_to(const struct entry *first, const struct entry *second, enum likeness likeness)
{
	const struct trace_function *a = first->function, *b = second->function;
	int order = strcmp(a->name, b->name);
	if (!order && likeness >= SAME_BASE_NAME)
		order = strcmp(basename(a->module), basename(b->module));
	if (!order && likeness >= SAME_ADDRESS)
		order = (a->address > b->address) - (a->address < b->address);
	return !order && likeness >= SAME_PATH ? strcmp(a->module, b->module) : order;
}

static int compare_entries(const void *a, const void *b)
{
	return compare_up_to(a, b, SAME_PATH);
}

// Either may be NULL.
static void add_line(struct table *table, const struct entry *now, const struct entry *base)
{
	now = now && now->is_met ? now : NULL;
	base = base && base->is_met ? base : NULL;
	const struct entry *named = now ? now : base;
	if (named)
		vector_push(&table->lines, { .function = named->function,
					     .label = named->label,
					     .row = now ? now->row : (struct profile_row){ 0 },
					     .base = base ? base->row : (struct profile_row){ 0 },
					     .remark = !now    ? "gone"
						       : !base ? "new"
							       : NULL });
}

// The entries are sorted, and alike in so much.
static void pair_up(struct table *table, const struct entry *entries, size_t count, enum likeness likeness)
{
	if (likeness >= SAME_NAME && count == 2 && entries[0].is_base != entries[1].is_base) {
		add_line(table, &entries[entries[0].is_base], &entries[entries[1].is_base]);
	} else if (likeness == SAME_PATH) {
		for (const struct entry *entry = entries; entry < entries + count; entry++)
			add_line(table, entry->is_base ? NULL : entry, entry->is_base ? entry : NULL);
	} else {
		for (size_t start = 0, end = 0; start < count; start = end) {
			while (end < count &&
			       compare_up_to(&entries[start], &entries[end], likeness + 1) == 0)
				end++;
			pair_up(table, entries + start, end - start, likeness + 1);
		}
	}
}

static bool add_steps(void *profile, const struct trace_batch *batch)
{
	flat_profile_add(profile, batch);
	return true;
}

static bool add_entries(entry_vector *entries, const struct trace_part *part, char **labels, bool is_base,
			struct error *err)
{
	size_t first = entries->count, count;
	vector_reserve(entries, part->trace->function_count);
	for (size_t i = 0; i < part->trace->function_count; i++)
		vector_push(
			entries,
			{ .function = &part->trace->functions[i], .label = labels[i], .is_base = is_base });
	struct flat_profile *profile = flat_profile_create(part->trace, PROFILE_FUNCTIONS, NULL);
	bool ok = walk_trace(part->trace, &part->filter,
			     &(struct walk_visitor){ .steps = add_steps, .user = profile }, err);
	scoped_memory struct profile_row *rows = flat_profile_take(profile, &count);
	for (const struct profile_row *row = rows; row < rows + count; row++) {
		entries->items[first + row->function].row = *row;
		entries->items[first + row->function].is_met = true;
	}
	flat_profile_free(profile);
	return ok;
}

static void put_json(FILE *file, const struct table *table, const struct table_style *style,
		     const struct trace *now, const struct trace *base)
{
	struct json json = { .out = file };
	json_begin_object(&json, NULL);
	put_trace_members(&json, now);
	json_begin_object(&json, "base");
	put_trace_members(&json, base);
	json_end_object(&json);
	json_begin_array(&json, "functions");
	table_put_json(&json, table, style, NULL, NULL);
	json_end_array(&json);
	json_end_object(&json);
}

bool comparison_write(const struct trace_part *part, const struct trace_part *base,
		      const struct table_style *style, FILE *file, struct error *err)
{
	char **labels = labels_create(part->trace, ""), **base_labels = labels_create(base->trace, "");
	entry_vector entries = { 0 };
	bool ok = add_entries(&entries, part, labels, false, err) &&
		  add_entries(&entries, base, base_labels, true, err);
	struct table table = { .is_comparison = true };
	vector_sort(&entries, compare_entries);
	pair_up(&table, entries.items, entries.count, SAME_NOTHING);
	vector_free(&entries);
	table_sort(&table, style);
	struct printer out = { .file = file };
	if (ok && style->format == TABLE_JSON) {
		put_json(file, &table, style, part->trace, base->trace);
	} else if (ok && style->format == TABLE_CSV) {
		table_put_csv_header(&out, true, false);
		table_put_csv(&out, &table, style, NULL, NULL);
	} else if (ok) {
		put_text(&out, "base: ");
		put_trace_title(&out, base->trace);
		put_text(&out, "now:  ");
		put_trace_title(&out, part->trace);
		put_text(&out, "\n");
		table_put_text(&out, &table, style);
	}
	vector_free(&table.lines);
	labels_free(labels);
	labels_free(base_labels);
	return ok && printer_finish(&out, err);
}
