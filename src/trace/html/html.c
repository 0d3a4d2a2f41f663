// Sums up a trace and writes it after the page, as the JSON that page/types.d.ts describes.
#include "trace/html/html.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/html/functions.h"
#include "trace/html/quote.h"
#include "trace/html/timeline.h"
#include "trace/report/names.h"

enum {
	// The tree is summed up in more detail than is shown, since what is small is known only at the end.
	WORKING_NODES = 500000,
	SHOWN_NODES = 25000,
	MOST_TREE_DEPTH = 500,
	SHOWN_AS_DEEPER = -2,
	MOST_COMMAND_BYTES = 1000,
	MOST_THREAD_NAME_BYTES = 64,
	MOST_REMARKS = 20,
	MOST_REMARK_BYTES = 500,
};

extern const char html_page[];

static const char *truth(bool value)
{
	return value ? "true" : "false";
}

static void write_remarks(FILE *out, const struct trace *trace)
{
	size_t problems = MIN(trace->problem_count, MOST_REMARKS),
	       losses = MIN(trace->loss_count, MOST_REMARKS);
	fputs("\"problems\":[", out);
	for (size_t i = 0; i < problems; i++) {
		fputs(i ? "," : "", out);
		quote(out, trace->problems[i], MOST_REMARK_BYTES);
	}
	fputs("],\"losses\":[", out);
	for (size_t i = 0; i < losses; i++) {
		fputs(i ? ",[" : "[", out);
		quote(out, trace->losses[i].reason, MOST_REMARK_BYTES);
		fprintf(out, ",%" PRIu64 "]", trace->losses[i].count);
	}
	fprintf(out, "],\"remarksLeftOut\":%zu",
		trace->problem_count - problems + trace->loss_count - losses);
}

static void write_facts(FILE *out, const struct trace *trace)
{
	const struct trace_process *first = trace->process_count ? trace->processes : NULL;
	fputs("\"trace\":{\"command\":", out);
	quote(out, !first ? "" : *first->command ? first->command : first->program, MOST_COMMAND_BYTES);
	fprintf(out, ",\"startedMs\":%" PRIu64 ",\"duration\":%" PRIu64,
		(trace->start_ns + (uint64_t)trace->wall_offset_ns) / 1000000,
		trace->end_ns - trace->start_ns);
	fprintf(out, ",\"calls\":%" PRIu64 ",\"lost\":%" PRIu64, trace->calls, trace->lost);
	fprintf(out, ",\"filtered\":%" PRIu64 ",\"overwritten\":%" PRIu64, trace->filtered,
		trace->overwritten);
	fprintf(out, ",\"samples\":%" PRIu64 ",\"samplePeriod\":%" PRIu64, trace->samples,
		trace->sample_period_ns);
	fprintf(out, ",\"threads\":%zu,\"processes\":%zu", trace->thread_count, trace->process_count);
	fprintf(out, ",\"entriesOnly\":%s,\"isComplete\":%s,", truth(trace->entries_only),
		truth(trace->is_complete));
	write_remarks(out, trace);
	fputs("},\n", out);
}

static void write_tree(FILE *out, struct tree_view tree, const int32_t *places)
{
	fprintf(out, "\"tree\":{\"time\":%" PRIu64 ",\"mergedCalls\":%" PRIu64 ",\"mergedTime\":%" PRIu64,
		tree.nodes[0].total_ns, tree.merged_calls, tree.merged_ns);
	fprintf(out, ",\"deeperCalls\":%" PRIu64 ",\"mostDepth\":%d,\"nodes\":[", tree.deeper_calls,
		MOST_TREE_DEPTH);
	for (size_t i = 0; i < tree.count; i++) {
		const struct tree_node *node = &tree.nodes[i];
		int32_t function = node->function == FUNCTION_NONE     ? FUNCTION_UNLISTED
				   : node->function == FUNCTION_DEEPER ? SHOWN_AS_DEEPER
								       : places[node->function];
		fprintf(out, "%s[%" PRIu32 ",%" PRId32 ",%" PRIu64 ",%" PRIu64, i ? "," : "", node->parent,
			function, node->calls, node->self_ns);
		if (node->merged_calls || node->merged_ns)
			fprintf(out, ",%" PRIu64 ",%" PRIu64, node->merged_calls, node->merged_ns);
		fputc(']', out);
	}
	fputs("]},\n", out);
}

static void write_span(FILE *out, const struct span *span, uint64_t previous_ns, const int32_t *places)
{
	fprintf(out, "[%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRId32, span->row, span->end_ns - previous_ns,
		span->end_ns - span->start_ns, places[span->function]);
	if (span->kind == SPAN_RUN)
		fprintf(out, ",%d,%" PRIu64 ",%" PRIu64, span->kind, span->calls, span->busy_ns);
	else if (span->kind != SPAN_RETURNED || span->hidden_calls)
		fprintf(out, ",%d,%" PRIu64, span->kind, span->hidden_calls);
	fputc(']', out);
}

// Returns where the next thread's spans start.
static const struct span *write_thread(FILE *out, const struct trace *trace, const struct span *first,
				       const struct span *end, const int32_t *places)
{
	const struct trace_thread *thread = &trace->threads[first->thread];
	const struct trace_process *process = &trace->processes[thread->process];
	fputs("{\"name\":", out);
	quote(out, thread->name, MOST_THREAD_NAME_BYTES);
	fputs(",\"program\":", out);
	quote(out, basename(process->program), MOST_THREAD_NAME_BYTES);
	fprintf(out, ",\"pid\":%" PRId32 ",\"tid\":%" PRId32 ",\"calls\":%" PRIu64 ",\"spans\":[",
		process->pid, thread->tid, thread->calls);
	const struct span *span = first;
	for (; span < end && span->thread == first->thread; span++) {
		fputs(span == first ? "" : ",", out);
		write_span(out, span, span == first ? trace->start_ns : span[-1].end_ns, places);
	}
	fputs("]}", out);
	return span;
}

static void write_timeline(FILE *out, const struct trace *trace, const struct timeline *timeline,
			   const int32_t *places)
{
	fprintf(out, "\"timeline\":{\"grain\":%" PRIu64 ",\"mostRows\":%d", timeline->grain_ns,
		TIMELINE_MOST_ROWS);
	fprintf(out, ",\"isTooDeep\":%s,\"threadsLeftOut\":%zu,\"threads\":[\n", truth(timeline->is_too_deep),
		timeline->threads_left_out);
	const struct span *end = timeline->spans + timeline->count;
	for (const struct span *span = timeline->spans; span < end;) {
		span = write_thread(out, trace, span, end, places);
		fputs(span < end ? ",\n" : "\n", out);
	}
	fputs("]}", out);
}

static void write_page(FILE *out, const struct trace *trace, struct flat_profile *flat,
		       struct call_tree *tree, const struct timeline *timeline)
{
	size_t count;
	scoped_memory struct profile_row *rows = flat_profile_take(flat, &count);
	call_tree_prune(tree, SHOWN_NODES);

	fputs(html_page, out);
	fputs("<script type=\"application/json\" id=\"data\">{", out);
	write_facts(out, trace);
	scoped_memory int32_t *places = write_functions(out, trace, rows, count);
	write_tree(out, call_tree_view(tree), places);
	write_timeline(out, trace, timeline, places);
	fputs("}</script>\n</body>\n</html>\n", out);
}

bool html_write(const struct trace *trace, FILE *out, struct error *err)
{
	struct flat_profile *flat = flat_profile_create(trace, PROFILE_FUNCTIONS, NULL);
	struct call_tree *tree = call_tree_create(
		&(struct tree_options){ .most_nodes = WORKING_NODES, .most_depth = MOST_TREE_DEPTH });
	struct timeline timeline;
	timeline_init(&timeline, trace);

	struct trace_cursor *cursor = trace_cursor_open(trace, NULL);
	for (struct trace_batch batch; trace_cursor_next(cursor, &batch);) {
		flat_profile_add(flat, &batch);
		call_tree_add(tree, &batch);
		timeline_add(&timeline, &batch);
	}
	bool was_read = trace_cursor_close(cursor, err);
	if (was_read)
		write_page(out, trace, flat, tree, &timeline);

	timeline_free(&timeline);
	call_tree_free(tree);
	flat_profile_free(flat);
	return was_read;
}
