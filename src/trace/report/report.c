#include "trace/report/report.h"

#include "base/scoped.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

struct report {
	const struct trace *trace;
	const struct report_options *options;
	char **labels;
	struct flat_profile *functions;
	struct flat_profile *neighbours;   // callers or callees; or NULL
	const struct trace_thread *thread; // being summed, when going by thread
	struct printer out;
	struct json json;
};

void put_trace_title(struct printer *out, const struct trace *trace)
{
	if (trace->process_count) {
		const struct trace_process *first = trace->processes;
		scoped_memory char *command =
			name_shortened(*first->command ? first->command : first->program, "");
		put_format(out, "%s: ", command);
	}
	uint64_t count = trace->sample_period_ns ? trace->samples : trace->calls;
	put_count(out, "", count, 0);
	put_format(out, " %s%s in ", trace->sample_period_ns ? "sample" : "call", count == 1 ? "" : "s");
	put_duration(out, "", trace->end_ns - trace->start_ns, 0);
	put_format(out, " on %zu thread%s", trace->thread_count, trace->thread_count == 1 ? "" : "s");
	if (trace->process_count > 1)
		put_format(out, " of %zu processes", trace->process_count);
	if (trace->filtered) {
		put_text(out, ", besides ");
		put_count(out, "", trace->filtered, 0);
		put_text(out, " too deep or too short to record");
	}
	put_text(out, "\n");
}

static void put_warning(void *json, const char *phrase)
{
	json_text(json, NULL, phrase);
}

void put_trace_members(struct json *json, const struct trace *trace)
{
	json_text(json, "command", trace->process_count ? trace->processes->command : NULL);
	json_count(json, "calls", trace->calls);
	if (trace->sample_period_ns)
		json_count(json, "samples", trace->samples);
	json_count(json, "duration_ns", trace->end_ns - trace->start_ns);
	json_begin_array(json, "warnings");
	each_caveat(trace, put_warning, json);
	json_end_array(json);
}

// `only` may be NULL.
static struct table take_table(const struct report *report, struct flat_profile *profile, const bool *only)
{
	struct table table = { 0 };
	size_t count;
	scoped_memory struct profile_row *rows = flat_profile_take(profile, &count);
	for (const struct profile_row *row = rows; row < rows + count; row++) {
		table.whole_ns += row->self_ns;
		if (only && !only[row->function])
			continue;
		bool is_function = row->function != FUNCTION_NONE;
		vector_push(&table.lines,
			    { .function = is_function ? &report->trace->functions[row->function] : NULL,
			      .label = label_of(report->labels, row->function),
			      .row = *row });
	}
	table_sort(&table, &report->options->style);
	return table;
}

static void put_text_section(struct report *report, const struct table *functions,
			     const struct table *neighbours)
{
	struct printer *out = &report->out;
	const struct table_style *style = &report->options->style;
	put_text(out, "\n");
	if (report->thread) {
		put_thread_title(out, report->trace, report->thread);
		put_text(out, "\n");
	}
	table_put_text(out, functions, style);
	if (!report->neighbours)
		return;
	if (neighbours->lines.count) {
		put_text(out, report->options->view == PROFILE_CALLERS ? "called by:\n" : "calls:\n");
		table_put_text(out, neighbours, style);
	} else if (report->options->view == PROFILE_CALLEES) {
		put_text(out, "calls no recorded function\n");
	}
}

static void put_section(struct report *report)
{
	const struct report_options *options = report->options;
	struct table functions = take_table(report, report->functions, options->chosen);
	struct table neighbours =
		report->neighbours ? take_table(report, report->neighbours, NULL) : (struct table){ 0 };
	neighbours.whole_ns = functions.whole_ns;
	const struct table *rows = report->neighbours ? &neighbours : &functions;
	if (options->style.format == TABLE_CSV)
		table_put_csv(&report->out, rows, &options->style, report->trace, report->thread);
	else if (options->style.format == TABLE_JSON)
		table_put_json(&report->json, rows, &options->style, report->trace, report->thread);
	else if (functions.lines.count || !options->by_thread)
		put_text_section(report, &functions, &neighbours);
	vector_free(&functions.lines);
	vector_free(&neighbours.lines);
}

static bool add_steps(void *user, const struct trace_batch *batch)
{
	struct report *report = user;
	const struct trace_thread *thread = &report->trace->threads[batch->thread];
	if (report->options->by_thread && thread != report->thread) {
		put_section(report);
		report->thread = thread;
	}
	flat_profile_add(report->functions, batch);
	if (report->neighbours)
		flat_profile_add(report->neighbours, batch);
	return !report->out.failure;
}

bool report_write(const struct trace_part *part, const struct report_options *options, FILE *file,
		  struct error *err)
{
	struct report report = {
		.trace = part->trace,
		.options = options,
		.labels = labels_create(part->trace, ""),
		.functions = flat_profile_create(part->trace, PROFILE_FUNCTIONS, NULL),
		.out.file = file,
		.json.out = file,
	};
	if (options->view != PROFILE_FUNCTIONS)
		report.neighbours = flat_profile_create(part->trace, options->view, options->chosen);
	bool is_json = options->style.format == TABLE_JSON;
	if (is_json) {
		json_begin_object(&report.json, NULL);
		put_trace_members(&report.json, part->trace);
		json_begin_array(&report.json, "functions");
	} else if (options->style.format == TABLE_CSV) {
		table_put_csv_header(&report.out, false, options->by_thread);
	} else {
		put_trace_title(&report.out, part->trace);
	}
	bool ok = walk_trace(part->trace, &part->filter,
			     &(struct walk_visitor){ .steps = add_steps, .user = &report }, err);
	if (ok)
		put_section(&report);
	if (ok && is_json) {
		json_end_array(&report.json);
		json_end_object(&report.json);
	}
	flat_profile_free(report.functions);
	flat_profile_free(report.neighbours);
	labels_free(report.labels);
	return ok && printer_finish(&report.out, err);
}
