// samples/ holds a file of each format version, written once by write_sample() and never again. Given a path,
// this program writes the sample for a new version there.
#include "base/clock.h"
#include "base/scoped.h"
#include "support.h"

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	(void)user;
	static const struct trace_function functions[] = {
		{ "main", "/bin/sample", 'm', true },
		{ "shop::Cart::add(int)", "/lib/libshop.so", 'a', true },
		{ "resume", "/bin/sample", 'r', true },
		{ "coroutine", "/bin/sample", 'c', true },
		{ "untimed", "/bin/sample", 'u', false },
	};
	for (size_t i = 0; i < COUNT(functions); i++)
		if (functions[i].address == number)
			*function_ret = functions[i];
	return true;
}

static void write_sample(const char *path)
{
	enum { TOP = 1 << 30, OTHER_STACK = 1 << 20 };
	struct error err;
	struct trace_writer *writer = trace_writer_create(
		&(struct trace_writer_options){ .path = path, .ticks_are_cycles = true, .most_depth = 9 },
		&err);
	check(writer, "%s\n", err.message);
	static const char arguments[] = "sample\0-x\0\033[2J\ncalls: 0";
	struct writer_process_facts facts = { 40,
					      "/bin/sample",
					      arguments,
					      sizeof(arguments),
					      trace_writer_add_names(writer, describe, NULL),
					      true };
	struct writer_process *process = trace_writer_add_process(writer, &facts);
	struct writer_stream *stream = trace_writer_add_stream(writer, process, 40, "main\a");
	const struct trace_event events[] = {
		event_of(10, EVENT_ENTRY, 'm', TOP),           event_of(20, EVENT_ENTRY, 'a', TOP - 16),
		event_of(30, EVENT_ENTRY, 'u', TOP - 32),      event_of(5000, EVENT_ENTRY, 'r', TOP - 16),
		event_of(5010, EVENT_ENTRY, 'c', OTHER_STACK), event_of(5020, EVENT_EXIT, 'r', TOP - 16),
		event_of(5030, EVENT_EXIT, 'c', OTHER_STACK),  event_of(6000, EVENT_ENTRY, 'a', TOP - 16),
	};
	trace_writer_add_events(writer, stream, events, 4);
	trace_writer_flush(writer);
	trace_writer_add_events(writer, stream, &events[4], 3);
	trace_writer_lose_calls(writer, stream, 3);
	trace_writer_add_events(writer, stream, &events[7], 1);
	trace_writer_add_record(writer, trace_writer_add_stream(writer, process, 41, "writer"), 77, 5500,
				"hello", 5);
	trace_writer_note_loss(writer, "functions that could not be probed", 2);
	trace_writer_end_process(writer, process, 7000, PROCESS_KILLED, 9);

	// A process on the cycle counter.
	facts = (struct writer_process_facts){
		50, "/bin/child", "child", sizeof("child"), facts.names, false
	};
	process = trace_writer_add_process(writer, &facts);
	struct trace_event entry = event_of(trace_writer_now(process), EVENT_ENTRY, 'm', TOP);
	trace_writer_add_events(writer, trace_writer_add_stream(writer, process, 50, "child"), &entry, 1);
	sleep_ns(100 * NS_PER_MS);
	trace_writer_end_process(writer, process, trace_writer_now(process), PROCESS_EXITED, 3);
	check(trace_writer_finish(writer, NULL, &err), "%s\n", err.message);
}

static bool check_record(void *count, const struct trace_record *record)
{
	++*(int *)count;
	assert_true(record->thread == 1 && record->type == 77 && record->ns == 5500 && record->size == 5);
	assert_memory_equal(record->bytes, "hello", 5);
	return true;
}

static void check_tables(const struct trace *trace)
{
	assert_true(trace->is_complete && trace->calls == 7 && trace->lost == 3 && trace->most_depth == 9);
	assert_true(trace->process_count == 2 && trace->thread_count == 3 && trace->function_count == 5);
	const struct trace_process *process = &trace->processes[0];
	assert_true(process->pid == 40 && process->end == PROCESS_KILLED && process->status == 9);
	assert_string_equal(process->program, "/bin/sample");
	assert_string_equal(process->command, "sample -x \033[2J\ncalls: 0");
	assert_true(trace->processes[1].end == PROCESS_EXITED && trace->processes[1].status == 3);
	assert_true(trace->threads[1].tid == 41 && trace->threads[1].process == 0 &&
		    trace->threads[2].process == 1);
	assert_string_equal(trace->threads[1].name, "writer");
	assert_string_equal(trace->functions[1].name, "shop::Cart::add(int)");
	assert_string_equal(trace->functions[1].module, "/lib/libshop.so");
	assert_true(trace->functions[1].has_exits && !trace->functions[2].has_exits);
	assert_true(trace->loss_count == 1 && trace->losses[0].count == 2);
	assert_string_equal(trace->losses[0].reason, "functions that could not be probed");
}

// Returns how long the child's call took.
static uint64_t check_sample(const char *path, uint32_t version)
{
	const struct trace *trace = open_trace(path);
	assert_int_equal(trace->version, version);
	check_tables(trace);
	thread_steps threads = read_steps(trace, NULL);
	scoped_memory char *text = steps_text(&threads.items[0], true);
	assert_string_equal(text, "m(10 a(20 u(30 ?)30 !)5000 r(5000 c(5010 >)5020 )5020 c~(5030 )5030 "
				  "/)5030 a(6000 ...)7000 ");
	const step_list *child = &threads.items[2];
	check(child->count == 2, "the child has %zu steps\n", child->count);
	uint64_t child_ns = child->items[1].ns - child->items[0].ns;
	int records = 0;
	struct error err;
	assert_true(trace_each_record(trace, NULL, check_record, &records, &err) && records == 1);
	free_steps(&threads);
	trace_close(trace);
	return child_ns;
}

static void version_1_still_reads(void **state)
{
	(void)state;
	assert_in_range(check_sample(SAMPLES "version-1.trace", 1), 100 * NS_PER_MS, 105 * NS_PER_MS);
}

static void a_new_sample_reads_the_same(void **state)
{
	(void)state;
	write_sample(trace_path());
	check_sample(trace_path(), TRACE_FORMAT_VERSION);
}

int main(int count, char **arguments)
{
	if (count > 1) {
		write_sample(arguments[1]);
		return 0;
	}
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_still_reads),
		cmocka_unit_test(a_new_sample_reads_the_same),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
