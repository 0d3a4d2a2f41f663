// What is written comes back: steps against a model, and tables, records and times by construction.
#include <string.h>

#include "arch/x86_64/registers.h"
#include "base/clock.h"
#include "base/scoped.h"
#include "model.h"

static const struct trace *write_model(const model *threads, struct trace_writer_options options,
				       size_t most_batch)
{
	struct rig rig = rig_start(options);
	model_write(threads, &rig, 1, most_batch);
	return rig_finish(&rig);
}

static void steps_come_back_exactly_in_either_order(void **state)
{
	(void)state;
	static const struct {
		size_t threads, events, most_batch;
		uint32_t functions;
	} sizes[] = {
		{ 1, 1, 1, 1 }, { 5, 3000, 50, 20 }, { 2, 400000, 400000, 100000 }, { 3000, 30, 10, 300 }
	};
	for (size_t i = 0; i < COUNT(sizes); i++) {
		model threads = model_create(i, sizes[i].threads, sizes[i].events, sizes[i].functions);
		const struct trace *trace =
			write_model(&threads, (struct trace_writer_options){ 0 }, sizes[i].most_batch);
		assert_int_equal(trace->thread_count, threads.count);
		for (int order = 0; order < 2; order++) {
			thread_steps got =
				read_steps(trace, &(struct trace_selection){ .in_file_order = order });
			for (size_t j = 0; j < threads.count; j++)
				assert_same_steps(&got.items[j], &threads.items[j].steps);
			assert_int_equal(count_kind(&got, STEP_CALL), trace->calls);
			free_steps(&got);
		}
		trace_close(trace);
		model_free(&threads);
	}
}

static step_list filtered(const step_list *steps, const struct trace_writer_options *options)
{
	step_list kept = { 0 };
	VECTOR(size_t) starts = { 0 };
	vector_each(step, steps) {
		if (step_is_enter(step))
			vector_push(&starts, kept.count);
		vector_push(&kept, *step);
		if (step_is_enter(step))
			continue;
		check(starts.count, "the model is not nested\n");
		size_t start = starts.items[--starts.count];
		if ((options->most_depth && starts.count >= options->most_depth) ||
		    step->ns - kept.items[start].ns < (uint64_t)options->least_duration_ns)
			kept.count = start;
	}
	vector_free(&starts);
	return kept;
}

static void filters_leave_exactly_the_calls_that_pass(void **state)
{
	(void)state;
	static const struct trace_writer_options filters[] = {
		{ .most_depth = 1 },
		{ .most_depth = 6 },
		{ .least_duration_ns = 200 },
		{ .least_duration_ns = 1000000 },
		{ .most_depth = 4, .least_duration_ns = 500 },
	};
	model threads = model_create(7, 3, 20000, 50);
	for (size_t i = 0; i < COUNT(filters); i++) {
		const struct trace *trace = write_model(&threads, filters[i], 300);
		thread_steps got = read_steps(trace, NULL);
		for (size_t j = 0; j < threads.count; j++) {
			step_list wanted = filtered(&threads.items[j].steps, &filters[i]);
			assert_same_steps(&got.items[j], &wanted);
			vector_free(&wanted);
		}
		assert_true(trace->calls && trace->filtered);
		free_steps(&got);
		trace_close(trace);
	}
	model_free(&threads);
}

static step_list clipped(const step_list *steps, uint64_t from_ns, uint64_t to_ns)
{
	step_list open = { 0 }, kept = { 0 };
	bool has_begun = false;
	vector_each(step, steps) {
		if (!has_begun && step->ns >= from_ns) {
			vector_each(call, &open)
				vector_push(&kept,
					    (struct trace_step){ from_ns, call->function, STEP_REOPEN });
			has_begun = true;
		}
		if (step->ns > to_ns)
			break;
		if (has_begun)
			vector_push(&kept, *step);
		if (step_is_enter(step))
			vector_push(&open, *step);
		else
			open.count--;
	}
	while (open.items && open.count)
		vector_push(&kept,
			    (struct trace_step){ to_ns, open.items[--open.count].function, STEP_STILL_OPEN });
	vector_free(&open);
	return kept;
}

static void a_selection_clips_by_time_and_thread(void **state)
{
	(void)state;
	enum { THREADS = 3, EVENTS = 600 };
	model threads = model_create(3, THREADS, EVENTS, 50);
	const struct trace *trace = write_model(&threads, (struct trace_writer_options){ 0 }, 10);
	uint64_t seed = 5;
	for (int round = 0; round < 600; round++) {
		struct trace_selection selection = { .in_file_order = round & 1,
						     .one_thread = round & 2,
						     .thread = round % THREADS };
		const struct trace_event *events = threads.items[selection.thread].events.items;
		selection.from_ns = events[random_below(&seed, EVENTS)].ticks + random_below(&seed, 3) - 1;
		selection.to_ns = selection.from_ns + random_below(&seed, round & 4 ? 400 : 40000000);
		thread_steps got = read_steps(trace, &selection);
		for (size_t i = 0; i < THREADS; i++) {
			step_list wanted = { 0 };
			if (!selection.one_thread || i == selection.thread)
				wanted = clipped(&threads.items[i].steps, selection.from_ns, selection.to_ns);
			assert_same_steps(&got.items[i], &wanted);
			vector_free(&wanted);
		}
		free_steps(&got);
	}
	trace_close(trace);
	model_free(&threads);
}

static void a_flight_recorder_keeps_the_end(void **state)
{
	(void)state;
	enum { KEPT_BYTES = 30000 };
	model threads = model_create(9, 1, 200000, 50);
	const struct trace *trace =
		write_model(&threads, (struct trace_writer_options){ .flight_bytes = KEPT_BYTES }, 5000);
	assert_in_range(trace->file_bytes, KEPT_BYTES / 2, KEPT_BYTES + 2000);
	assert_true(trace->overwritten > trace->calls);
	thread_steps got = read_steps(trace, NULL);
	step_list wanted = clipped(&threads.items[0].steps, trace->start_ns, UINT64_MAX);
	assert_same_steps(&got.items[0], &wanted);
	assert_string_equal(trace->processes[0].program, "program");
	vector_free(&wanted);
	free_steps(&got);
	trace_close(trace);
	model_free(&threads);
}

static void assert_steps(const struct trace *trace, const char *wanted)
{
	thread_steps got = read_steps(trace, NULL);
	scoped_memory char *text = steps_text(&got.items[0], false);
	assert_string_equal(text, wanted);
	free_steps(&got);
	trace_close(trace);
}

static void a_dump_replaces_the_file_and_recording_goes_on(void **state)
{
	(void)state;
	struct rig rig = rig_start((struct trace_writer_options){ .flight_bytes = 100000 });
	struct writer_stream *stream = rig_thread(&rig, 1);
	const struct trace_event events[] = { event_of(1, EVENT_ENTRY, 'a', 800),
					      event_of(2, EVENT_EXIT, 'a', 800) };
	trace_writer_add_events(rig.writer, stream, &events[0], 1);
	const struct trace *before = open_trace(trace_path());
	assert_true(!before->is_complete && !before->calls);
	trace_close(before);
	struct error err;
	assert_true(trace_writer_dump(rig.writer, &err));
	const struct trace *dumped = open_trace(trace_path());
	assert_true(dumped->is_complete);
	trace_writer_add_events(rig.writer, stream, &events[1], 1);
	assert_steps(rig_finish(&rig), "a()");
	assert_steps(dumped, "a(...)");
}

static void a_flush_makes_a_running_trace_readable(void **state)
{
	(void)state;
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	struct trace_event event = event_of(1, EVENT_ENTRY, 'a', 800);
	trace_writer_add_events(rig.writer, rig_thread(&rig, 1), &event, 1);
	trace_writer_flush(rig.writer);
	const struct trace *running = open_trace(trace_path());
	assert_true(has_problem(running, "the end"));
	assert_steps(running, "a(/)");
	uint64_t size = trace_writer_totals(rig.writer).file_bytes;
	trace_writer_flush(rig.writer);
	assert_int_equal(trace_writer_totals(rig.writer).file_bytes, size);
	trace_close(rig_finish(&rig));
}

static const size_t record_sizes[] = { 0, 1, 100, 262100, 262144, 5, 3000000, 700000, 9 };

static uint8_t record_byte(size_t record, size_t offset)
{
	return (uint8_t)(record + offset * offset / 7);
}

static bool check_record(void *user, const struct trace_record *record)
{
	size_t index = (*(size_t *)user)++;
	assert_int_equal(record->type, UINT32_MAX - index);
	assert_int_equal(record->ns, 100 - index);
	assert_int_equal(record->size, record_sizes[index]);
	for (size_t i = 0; i < record->size; i++)
		check(((const uint8_t *)record->bytes)[i] == record_byte(index, i),
		      "record %zu differs at %zu\n", index, i);
	return true;
}

static void records_of_any_size_come_back(void **state)
{
	(void)state;
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	struct writer_stream *stream = rig_thread(&rig, 1);
	for (size_t i = 0; i < COUNT(record_sizes); i++) {
		scoped_memory uint8_t *bytes = allocate(record_sizes[i] + 1, 1);
		for (size_t j = 0; j < record_sizes[i]; j++)
			bytes[j] = record_byte(i, j);
		trace_writer_add_record(rig.writer, stream, (uint32_t)(UINT32_MAX - i), 100 - i, bytes,
					record_sizes[i]);
	}
	const struct trace *trace = rig_finish(&rig);
	assert_int_equal(trace->records, COUNT(record_sizes));
	size_t next = 0;
	struct error err;
	assert_true(trace_each_record(trace, NULL, check_record, &next, &err));
	assert_int_equal(next, COUNT(record_sizes));
	next = 5;
	assert_true(trace_each_record(trace, &(struct trace_selection){ .from_ns = 94, .to_ns = 95 },
				      check_record, &next, &err));
	assert_int_equal(next, 7);
	trace_close(trace);
}

static bool describe_as(void *name, uint32_t number, struct trace_function *function_ret)
{
	*function_ret = (struct trace_function){ name, "module", number, true };
	return true;
}

static void number_spaces_are_separate_and_equal_functions_merge(void **state)
{
	(void)state;
	static char names[][8] = { "one", "two", "one" };
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	for (size_t i = 0; i < COUNT(names); i++) {
		struct writer_process_facts facts = {
			.pid = 5, .names = trace_writer_add_names(rig.writer, describe_as, names[i])
		};
		struct writer_process *process = trace_writer_add_process(rig.writer, &facts);
		struct trace_event event = event_of(1, EVENT_ENTRY, 7, 800);
		trace_writer_add_events(rig.writer, trace_writer_add_stream(rig.writer, process, 5, NULL),
					&event, 1);
		trace_writer_end_process(rig.writer, process, 9, PROCESS_REPLACED, 0);
		trace_writer_drop_names(rig.writer, facts.names);
	}
	const struct trace *trace = rig_finish(&rig);
	assert_int_equal(trace->process_count, 1 + COUNT(names));
	assert_int_equal(trace->function_count, 2);
	struct trace_cursor *cursor = trace_cursor_open(trace, NULL);
	size_t batches = 0;
	for (struct trace_batch batch; trace_cursor_next(cursor, &batch); batches++) {
		assert_string_equal(trace->functions[batch.steps[0].function].name, names[batch.thread]);
		assert_int_equal(batch.steps[1].ns, 9);
	}
	assert_int_equal(batches, COUNT(names));
	struct error err;
	assert_true(trace_cursor_close(cursor, &err));
	trace_close(trace);
}

// Each reading of the counter is bracketed by two of the clock, so a slow machine only widens the bracket.
static void cycles_become_monotonic_nanoseconds(void **state)
{
	(void)state;
	enum { EVENTS = 60, SLACK_NS = 20000 };
	struct rig rig = rig_start((struct trace_writer_options){ .ticks_are_cycles = true });
	struct writer_stream *stream = rig_thread(&rig, 1);
	uint64_t before[EVENTS], after[EVENTS];
	for (int i = 0; i < EVENTS; i++) {
		before[i] = (uint64_t)monotonic_ns();
		struct trace_event event = event_of(cpu_cycles(), i % 2 ? EVENT_EXIT : EVENT_ENTRY, 'a', 800);
		after[i] = (uint64_t)monotonic_ns();
		trace_writer_add_events(rig.writer, stream, &event, 1);
		if (i % 10 == 9) {
			sleep_ns(30 * NS_PER_MS);
			trace_writer_flush(rig.writer);
		}
	}
	const struct trace *trace = rig_finish(&rig);
	thread_steps got = read_steps(trace, NULL);
	assert_int_equal(got.items[0].count, EVENTS);
	for (int i = 0; i < EVENTS; i++)
		assert_in_range(got.items[0].items[i].ns, before[i] - SLACK_NS, after[i] + SLACK_NS);
	assert_true(trace->resolution_ns <= 4.1);
	free_steps(&got);
	trace_close(trace);
}

static void impossible_options_are_refused(void **state)
{
	(void)state;
	const struct {
		struct trace_writer_options options;
		const char *complaint;
	} rows[] = {
		{ { .path = trace_path(), .entries_only = true, .most_depth = 3 }, "needs exits" },
		{ { .path = trace_path(), .least_duration_ns = -1 }, "negative" },
		{ { .path = "/dev/null/trace" }, "cannot write the trace /dev/null/trace" },
		{ { .path = "/dev/full" }, "No space left" },
	};
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct error err;
		assert_null(trace_writer_create(&rows[i].options, &err));
		check(strstr(err.message, rows[i].complaint), "%s\n", err.message);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_come_back_exactly_in_either_order),
		cmocka_unit_test(filters_leave_exactly_the_calls_that_pass),
		cmocka_unit_test(a_selection_clips_by_time_and_thread),
		cmocka_unit_test(a_flight_recorder_keeps_the_end),
		cmocka_unit_test(a_dump_replaces_the_file_and_recording_goes_on),
		cmocka_unit_test(a_flush_makes_a_running_trace_readable),
		cmocka_unit_test(records_of_any_size_come_back),
		cmocka_unit_test(number_spaces_are_separate_and_equal_functions_merge),
		cmocka_unit_test(cycles_become_monotonic_nanoseconds),
		cmocka_unit_test(impossible_options_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
