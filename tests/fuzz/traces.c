#include "traces.h"

#include "trace/export/export.h"
#include "trace/html/html.h"
#include "trace/report/caveats.h"
#include "trace/report/choice.h"

struct open_calls {
	VECTOR(uint32_t) functions;
	uint64_t ns;
};

// Returns the number of calls.
static uint64_t check_steps(const struct trace *trace, const struct trace_selection *selection,
			    bool *is_whole)
{
	scoped_memory struct open_calls *threads = allocate(trace->thread_count, sizeof(*threads));
	struct trace_cursor *cursor = trace_cursor_open(trace, selection);
	uint64_t calls = 0;
	for (struct trace_batch batch; trace_cursor_next(cursor, &batch);) {
		EXPECT(batch.count && batch.thread < trace->thread_count);
		struct open_calls *open = &threads[batch.thread];
		EXPECT(batch.depth == open->functions.count);
		for (const struct trace_step *step = batch.steps; step < batch.steps + batch.count; step++) {
			EXPECT(step->function < trace->function_count && step->kind <= STEP_UNTIMED);
			EXPECT(step->ns >= open->ns && step->ns >= trace->start_ns &&
			       step->ns <= trace->end_ns);
			open->ns = step->ns;
			calls += step->kind == STEP_CALL;
			if (step_is_enter(step))
				vector_push(&open->functions, step->function);
			else
				EXPECT(open->functions.count &&
				       open->functions.items[--open->functions.count] == step->function);
		}
	}
	for (size_t i = 0; i < trace->thread_count; i++) {
		EXPECT(!threads[i].functions.count && trace->threads[i].process < trace->process_count);
		vector_free(&threads[i].functions);
	}
	*is_whole = trace_cursor_close(cursor, &(struct error){ 0 });
	return calls;
}

static bool check_record(void *trace, const struct trace_record *record)
{
	EXPECT(record->thread < ((const struct trace *)trace)->thread_count);
	touch(record->bytes, record->size);
	return true;
}

void expect_whole_trace(const char *path)
{
	struct error err;
	bool is_whole;
	const struct trace *trace = trace_open(path, &err);
	EXPECT(trace && trace->is_complete);
	EXPECT(check_steps(trace, NULL, &is_whole) == trace->calls && is_whole);
	EXPECT(trace_each_record(trace, NULL, check_record, (void *)trace, &err));
	trace_close(trace);
}

bool describe_awkwardly(void *user, uint32_t number, struct trace_function *function_ret)
{
	(void)user;
	static const char *const names[] = { "main", "=a,\"b\";\n", "</script>\033[m", "_ZN1a1bEv",
					     "\xc3\xa9\xff" };
	*function_ret = (struct trace_function){ names[number % COUNT(names)], number % 2 ? "/lib/a.so" : "b",
						 number, number != 4 };
	return number != 7;
}

static void say_nothing(void *user, const char *phrase)
{
	(void)user;
	touch(phrase, strlen(phrase));
}

static bool (*const exports[])(struct export_job *, struct error *) = { export_chrome,    export_folded,
									export_callgrind, export_perfetto,
									export_pprof,     export_sqlite };

enum output { REPORT = COUNT(exports), COMPARISON, REPLAY, PAGE };

_Static_assert(PAGE + 1 == TRACE_OUTPUTS, "each has seeds");

static void write_output(struct trace_part *part, enum output output, unsigned style_bits, FILE *file)
{
	const struct trace *trace = part->trace;
	struct error err;
	scoped_memory bool *chosen = allocate(trace->function_count + 1, sizeof(bool));
	chosen[0] = true;
	struct report_options options = { .style = { .format = style_bits % 3, .sort = style_bits / 4 % 6 },
					  .by_thread = style_bits & 1,
					  .view = style_bits / 32 % 3 };
	options.chosen = options.view == PROFILE_FUNCTIONS ? NULL : chosen;
	if (output == REPORT) {
		report_write(part, &options, file, &err);
	} else if (output == COMPARISON) {
		comparison_write(part, &(struct trace_part){ .trace = trace }, &options.style, file, &err);
	} else if (output == REPLAY) {
		replay_write(part, file, &err);
	} else if (output == PAGE) {
		html_write(trace, file, &err);
	} else {
		struct destination destination = { .file = file, .draft = "draft" };
		if (exports[output] == export_sqlite)
			write_whole(destination.draft, "", 0);
		exports[output](&(struct export_job){ .part = *part, .output = &destination }, &err);
	}
}

void read_trace(const char *path, struct cursor choices)
{
	enum output output = cursor_unsigned(&choices, 1) % TRACE_OUTPUTS;
	unsigned style_bits = (unsigned)cursor_unsigned(&choices, 1),
		 part_bits = (unsigned)cursor_unsigned(&choices, 1);
	struct error err;
	const struct trace *trace = trace_open(path, &err);
	if (!trace)
		return;
	uint64_t quarter = (trace->end_ns - trace->start_ns) / 4;
	struct choice choice = { .most_depth = part_bits & 3,
				 .from_ns = part_bits & 4 ? (int64_t)quarter : 0,
				 .to_ns = part_bits & 8 ? (int64_t)(2 * quarter) : 0 };
	if (part_bits & 16)
		vector_push(&choice.functions, "m*");
	if (part_bits & 32)
		vector_push(&choice.threads, "w*");
	struct trace_part part = { .trace = trace };
	each_caveat(trace, say_nothing, NULL);
	if (choice_resolve(&choice, trace, &part.filter, &err)) {
		struct trace_selection selection = { .in_file_order = part_bits & 64,
						     .from_ns = part.filter.from_ns,
						     .to_ns = part.filter.to_ns };
		check_steps(trace, &selection, &(bool){ 0 });
		trace_each_record(trace, &selection, check_record, (void *)trace, &err);
		FILE *file = fopen("output", "we");
		write_output(&part, output, style_bits, file);
		fclose(file);
		file_bytes text = read_whole("output");
		bool is_text = output >= REPORT || exports[output] == export_chrome ||
			       exports[output] == export_folded || exports[output] == export_callgrind;
		EXPECT(!is_text ||
		       (!memchr(text.items, 0, text.count) && !memchr(text.items, '\033', text.count)));
		vector_free(&text);
	}
	walk_filter_free(&part.filter);
	choice_free(&choice);
	trace_close(trace);
}
