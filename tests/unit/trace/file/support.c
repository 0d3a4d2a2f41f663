#include "support.h"

#include <inttypes.h>
#include <string.h>

#include "base/scoped.h"

static char *folder, *file;

static void remove_folder(void)
{
	unlink(file);
	rmdir(folder);
}

const char *trace_path(void)
{
	if (file)
		return file;
	folder = text_format("%s/stylet-trace-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
	check(mkdtemp(folder), "cannot create %s\n", folder);
	file = text_format("%s/test.trace", folder);
	atexit(remove_folder);
	return file;
}

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	(void)user;
	static char name[16];
	snprintf(name, sizeof(name), number <= 'z' ? "%c" : "f%u", number);
	*function_ret = (struct trace_function){ name, number % 3 ? "program" : "library", number,
						 number != UNTIMED_FUNCTION };
	return number != UNKNOWN_FUNCTION;
}

struct rig rig_start(struct trace_writer_options options)
{
	struct error err;
	options.path = trace_path();
	struct rig rig = { .writer = trace_writer_create(&options, &err) };
	check(rig.writer, "%s\n", err.message);
	struct writer_process_facts facts = { .pid = 1,
					      .program = "program",
					      .names = trace_writer_add_names(rig.writer, describe, NULL) };
	rig.process = trace_writer_add_process(rig.writer, &facts);
	return rig;
}

struct writer_stream *rig_thread(const struct rig *rig, int32_t tid)
{
	return trace_writer_add_stream(rig->writer, rig->process, tid, "thread");
}

const struct trace *open_trace(const char *path)
{
	struct error err;
	const struct trace *trace = trace_open(path, &err);
	check(trace, "%s\n", err.message);
	return trace;
}

const struct trace *rig_finish(const struct rig *rig)
{
	struct error err;
	struct trace_totals totals;
	check(trace_writer_finish(rig->writer, &totals, &err), "%s\n", err.message);
	const struct trace *trace = open_trace(trace_path());
	check(trace->is_complete, "missing: %s\n", trace->problems[0]);
	assert_int_equal(trace->calls + trace->overwritten, totals.calls);
	assert_int_equal(trace->lost, totals.lost);
	assert_int_equal(trace->file_bytes, totals.file_bytes);
	return trace;
}

struct trace_event event_of(uint64_t ticks, enum event_kind kind, uint32_t function, uint64_t stack_address)
{
	return (struct trace_event){ ticks, stack_address / 8 << EVENT_FRAME_SHIFT |
						    function << EVENT_FUNCTION_SHIFT | kind };
}

static void take_batch(const struct trace *trace, const struct trace_batch *batch, step_list *steps,
		       step_list *open)
{
	check(batch->count && batch->depth == open->count, "a batch has the wrong depth or no steps\n");
	for (size_t i = 0; i < batch->count; i++) {
		struct trace_step step = batch->steps[i];
		check(step.function < trace->function_count && step.kind <= STEP_UNTIMED,
		      "a step is out of range\n");
		check(!steps->count || steps->items[steps->count - 1].ns <= step.ns, "time goes back\n");
		check(step.ns >= trace->start_ns && step.ns <= trace->end_ns,
		      "a step is outside the trace's time\n");
		if (step_is_enter(&step))
			vector_push(open, step);
		else
			check(open->count && open->items[--open->count].function == step.function,
			      "an exit is not nested\n");
		step.function = (uint32_t)trace->functions[step.function].address;
		vector_push(steps, step);
	}
}

bool try_read_steps(const struct trace *trace, const struct trace_selection *selection,
		    thread_steps *threads_ret)
{
	size_t count = trace->thread_count;
	*threads_ret = (thread_steps){ allocate(count + 1, sizeof(step_list)), count, count };
	thread_steps open = { allocate(count + 1, sizeof(step_list)), count, count };
	struct trace_cursor *cursor = trace_cursor_open(trace, selection);
	uint32_t previous = 0;
	for (struct trace_batch batch; trace_cursor_next(cursor, &batch); previous = batch.thread) {
		check(batch.thread < count, "a thread is out of range\n");
		check(batch.thread >= previous || (selection && selection->in_file_order),
		      "threads are out of order\n");
		take_batch(trace, &batch, &threads_ret->items[batch.thread], &open.items[batch.thread]);
	}
	vector_each(calls, &open)
		check(!calls->count, "a call has no exit\n");
	free_steps(&open);
	struct error err;
	return trace_cursor_close(cursor, &err);
}

thread_steps read_steps(const struct trace *trace, const struct trace_selection *selection)
{
	thread_steps threads;
	check(try_read_steps(trace, selection, &threads), "a segment cannot be read\n");
	return threads;
}

void free_steps(thread_steps *threads)
{
	vector_each(steps, threads)
		vector_free(steps);
	vector_free(threads);
}

void assert_same_steps(const step_list *got, const step_list *wanted)
{
	for (size_t i = 0; i < got->count && i < wanted->count; i++) {
		const struct trace_step *a = &got->items[i], *b = &wanted->items[i];
		check(memcmp(a, b, sizeof(*a)) == 0,
		      "step %zu is kind %u of %u at %" PRIu64 ", not kind %u of %u at %" PRIu64 "\n", i,
		      a->kind, a->function, a->ns, b->kind, b->function, b->ns);
	}
	assert_int_equal(got->count, wanted->count);
}

uint64_t count_kind(const thread_steps *threads, enum step_kind kind)
{
	uint64_t count = 0;
	vector_each(steps, threads)
		vector_each(step, steps)
			count += step->kind == kind;
	return count;
}

char *steps_text(const step_list *steps, bool with_times)
{
	static const char *const marks[] = { "(", "~(", ")", "!)", "...)", "/)", ">)", "?)" };
	char *text;
	size_t size;
	FILE *to = open_memstream(&text, &size);
	vector_each(step, steps) {
		if (step_is_enter(step))
			fputc(step->function ? (int)step->function : UNKNOWN_FUNCTION, to);
		fputs(marks[step->kind], to);
		if (with_times)
			fprintf(to, "%" PRIu64 " ", step->ns);
	}
	fclose(to);
	return text;
}

bool has_problem(const struct trace *trace, const char *part)
{
	for (size_t i = 0; i < trace->problem_count; i++)
		if (strstr(trace->problems[i], part))
			return true;
	return false;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * UINT64_C(6364136223846793005) + 1;
	return (*seed ^ *seed >> 32) % bound;
}

byte_list read_file(const char *path)
{
	scoped_file from = fopen(path, "re");
	check(from, "cannot open %s\n", path);
	byte_list bytes = { 0 };
	char block[4096];
	for (size_t size; (size = fread(block, 1, sizeof(block), from));)
		bytes_append(&bytes, block, size);
	check(bytes.items, "%s is empty\n", path);
	return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
	// Some file systems write a file out at once if it was truncated and filled again.
	unlink(path);
	scoped_file to = fopen(path, "we");
	check(to && fwrite(bytes, 1, size, to) == size, "cannot write %s\n", path);
}
