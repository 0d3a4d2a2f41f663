#include "trace/report/table.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/report/names.h"

enum { COUNT_WIDTH = 15, TIME_WIDTH = 12, CHANGE_WIDTH = 13, SHARE_WIDTH = 7, MOST_MODULE_WIDTH = 32 };

bool parse_column(const char *name, enum column *column_ret, struct error *err)
{
	static const struct {
		const char *name;
		enum column column;
	} names[] = {
		{ "function", COLUMN_FUNCTION },  { "module", COLUMN_MODULE },
		{ "calls", COLUMN_CALLS },        { "total", COLUMN_TOTAL },
		{ "total_ns", COLUMN_TOTAL },     { "self", COLUMN_SELF },
		{ "self_ns", COLUMN_SELF },       { "longest", COLUMN_LONGEST },
		{ "longest_ns", COLUMN_LONGEST },
	};
	for (size_t i = 0; i < COUNT(names); i++) {
		if (strcmp(name, names[i].name) == 0) {
			*column_ret = names[i].column;
			return true;
		}
	}
	return fail(err, "there is no column \"%s\"; sort by function, module, calls, total, self or longest",
		    name);
}

static const char *module_of(const struct table_line *line)
{
	return line->function ? line->function->module : "";
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static uint64_t size_in(const struct table_line *line, enum column column)
{
	const struct profile_row *row = &line->row, *base = &line->base;
	return column == COLUMN_CALLS   ? distance(row->calls, base->calls)
	       : column == COLUMN_TOTAL ? distance(row->total_ns, base->total_ns)
	       : column == COLUMN_SELF  ? distance(row->self_ns, base->self_ns)
					: distance(row->longest_ns, base->longest_ns);
}

static int compare_in(const struct table_line *a, const struct table_line *b, enum column column)
{
	if (column == COLUMN_FUNCTION)
		return strcmp(a->label, b->label);
	if (column == COLUMN_MODULE)
		return strcmp(basename(module_of(a)), basename(module_of(b)));
	return (size_in(a, column) < size_in(b, column)) - (size_in(a, column) > size_in(b, column));
}

static int compare_lines(const void *a, const void *b, void *user)
{
	const struct table_style *style = user;
	const enum column columns[] = { style->sort, COLUMN_SELF, COLUMN_CALLS, COLUMN_FUNCTION,
					COLUMN_MODULE };
	int order = 0;
	for (size_t i = 0; !order && i < COUNT(columns); i++)
		order = style->is_reversed ? compare_in(b, a, columns[i]) : compare_in(a, b, columns[i]);
	return order;
}

void table_sort(struct table *table, const struct table_style *style)
{
	if (table->lines.count)
		qsort_r(table->lines.items, table->lines.count, sizeof(struct table_line), compare_lines,
			(void *)style);
}

static size_t lines_shown(const struct table *table, const struct table_style *style)
{
	return style->top ? MIN(style->top, table->lines.count) : table->lines.count;
}

static void put_time_and_share(struct printer *out, uint64_t ns, uint64_t whole_ns)
{
	put_duration(out, " ", ns, TIME_WIDTH);
	put_decimal(out, whole_ns ? (uint64_t)(1000.0L * ns / whole_ns + 0.5L) : 0, 1, SHARE_WIDTH - 1);
	put_text(out, "%");
}

static void put_figures(struct printer *out, const struct profile_row *row, uint64_t whole_ns)
{
	put_count(out, "", row->calls, COUNT_WIDTH);
	if (row->untimed && row->untimed == row->calls && !row->total_ns) {
		put_right(out, "-", TIME_WIDTH);
		put_right(out, "-", SHARE_WIDTH + TIME_WIDTH);
		put_right(out, "-", SHARE_WIDTH + TIME_WIDTH);
		return;
	}
	put_time_and_share(out, row->total_ns, whole_ns);
	put_time_and_share(out, row->self_ns, whole_ns);
	put_duration(out, " ", row->longest_ns, TIME_WIDTH);
}

static const char *sign_of_change(uint64_t now, uint64_t before)
{
	return now > before ? " +" : now < before ? " -" : " ";
}

static void put_changes(struct printer *out, const struct profile_row *row, const struct profile_row *base)
{
	put_count(out, "", row->calls, COUNT_WIDTH);
	put_count(out, sign_of_change(row->calls, base->calls), distance(row->calls, base->calls),
		  COUNT_WIDTH);
	put_duration(out, " ", row->total_ns, TIME_WIDTH);
	put_duration(out, sign_of_change(row->total_ns, base->total_ns),
		     distance(row->total_ns, base->total_ns), CHANGE_WIDTH);
	put_duration(out, " ", row->self_ns, TIME_WIDTH);
	put_duration(out, sign_of_change(row->self_ns, base->self_ns), distance(row->self_ns, base->self_ns),
		     CHANGE_WIDTH);
}

static char *module_shown(const struct table_line *line)
{
	return name_shortened(basename(module_of(line)), "");
}

void table_put_text(struct printer *out, const struct table *table, const struct table_style *style)
{
	const struct table_line *lines = table->lines.items;
	size_t shown = lines_shown(table, style);
	int module_width = (int)strlen("module");
	for (size_t i = 0; i < shown; i++) {
		scoped_memory char *module = module_shown(&lines[i]);
		module_width = MAX(module_width, (int)strnlen(module, MOST_MODULE_WIDTH));
	}
	if (table->is_comparison)
		put_format(out, "%*s%*s%*s%*s%*s%*s", COUNT_WIDTH, "calls", COUNT_WIDTH, "change", TIME_WIDTH,
			   "total", CHANGE_WIDTH, "change", TIME_WIDTH, "self", CHANGE_WIDTH, "change");
	else
		put_format(out, "%*s%*s%*s%*s", COUNT_WIDTH, "calls", TIME_WIDTH, "total",
			   SHARE_WIDTH + TIME_WIDTH, "self", SHARE_WIDTH + TIME_WIDTH, "longest");
	put_format(out, "  %-*s  function\n", module_width, "module");
	for (size_t i = 0; i < shown; i++) {
		if (table->is_comparison)
			put_changes(out, &lines[i].row, &lines[i].base);
		else
			put_figures(out, &lines[i].row, table->whole_ns);
		scoped_memory char *module = module_shown(&lines[i]);
		put_format(out, "  %-*s  %s", module_width, module, lines[i].label);
		if (lines[i].remark)
			put_format(out, "  [%s]", lines[i].remark);
		put_text(out, "\n");
	}
	if (shown < table->lines.count)
		put_format(out, "%*s and %zu more\n", COUNT_WIDTH, "...", table->lines.count - shown);
}

// A spreadsheet takes a cell that begins with one of "=+-@" for a formula, unless an apostrophe comes first.
// In some countries it also begins a new cell at each semicolon, even within quotes.
static void put_csv_field(struct printer *out, const char *name)
{
	scoped_memory char *text = name_escaped(name);
	const char *quote = strpbrk(text, ",\";") ? "\"" : "";
	put_text(out, quote);
	bool may_begin_cell = true;
	for (const char *at = text; *at; at++) {
		if (may_begin_cell && strchr("=+-@'", *at))
			put_text(out, "'");
		if (*at == '"')
			put_text(out, "\"");
		put_bytes(out, at, 1);
		may_begin_cell = *at == ';' || (may_begin_cell && (*at == ' ' || *at == '"'));
	}
	put_text(out, quote);
}

void table_put_csv_header(struct printer *out, bool is_comparison, bool has_thread)
{
	put_format(out, "function,module,calls,total_ns,self_ns,longest_ns,untimed_calls,address%s%s\n",
		   is_comparison ? ",base_calls,base_total_ns,base_self_ns,base_longest_ns" : "",
		   has_thread ? ",pid,tid,thread" : "");
}

static void put_csv_figures(struct printer *out, const struct profile_row *row)
{
	put_format(out, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, row->calls, row->total_ns,
		   row->self_ns, row->longest_ns);
}

void table_put_csv(struct printer *out, const struct table *table, const struct table_style *style,
		   const struct trace *trace, const struct trace_thread *thread)
{
	for (size_t i = 0; i < lines_shown(table, style); i++) {
		const struct table_line *line = &table->lines.items[i];
		put_csv_field(out, line->function ? line->function->name : line->label);
		put_text(out, ",");
		put_csv_field(out, module_of(line));
		put_csv_figures(out, &line->row);
		put_format(out, ",%" PRIu64 ",0x%" PRIx64, line->row.untimed,
			   line->function ? line->function->address : 0);
		if (table->is_comparison)
			put_csv_figures(out, &line->base);
		if (thread) {
			put_format(out, ",%d,%d,", trace->processes[thread->process].pid, thread->tid);
			put_csv_field(out, thread->name);
		}
		put_text(out, "\n");
	}
}

void table_put_json(struct json *json, const struct table *table, const struct table_style *style,
		    const struct trace *trace, const struct trace_thread *thread)
{
	for (size_t i = 0; i < lines_shown(table, style); i++) {
		const struct table_line *line = &table->lines.items[i];
		json_begin_object(json, NULL);
		json_text(json, "function", line->function ? line->function->name : line->label);
		json_text(json, "module", module_of(line));
		json_count(json, "calls", line->row.calls);
		json_count(json, "total_ns", line->row.total_ns);
		json_count(json, "self_ns", line->row.self_ns);
		json_count(json, "longest_ns", line->row.longest_ns);
		json_count(json, "untimed_calls", line->row.untimed);
		json_address(json, "address", line->function ? line->function->address : 0);
		if (table->is_comparison) {
			json_count(json, "base_calls", line->base.calls);
			json_count(json, "base_total_ns", line->base.total_ns);
			json_count(json, "base_self_ns", line->base.self_ns);
			json_count(json, "base_longest_ns", line->base.longest_ns);
		}
		if (thread) {
			json_integer(json, "pid", trace->processes[thread->process].pid);
			json_integer(json, "tid", thread->tid);
			json_text(json, "thread", thread->name);
		}
		json_end_object(json);
	}
}

void put_thread_title(struct printer *out, const struct trace *trace, const struct trace_thread *thread)
{
	const struct trace_process *process = &trace->processes[thread->process];
	scoped_memory char *name = name_shortened(thread->name, "\"");
	scoped_memory char *program = name_shortened(process->program, "");
	put_format(out, "thread %d \"%s\" of process %d (%s)", thread->tid, name, process->pid, program);
}
