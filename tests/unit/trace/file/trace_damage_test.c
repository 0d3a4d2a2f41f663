// Cut, damaged and forged files, and a disk that fills.
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/scoped.h"
#include "model.h"

struct span {
	size_t start, end;
	struct segment_header header;
	uint64_t calls;
};

// A small trace with segments of every kind.
static struct {
	byte_list bytes;
	VECTOR(struct span) spans;
	uint64_t calls;
} whole;

static void find_spans(void)
{
	for (size_t start = sizeof(struct file_header); start < whole.bytes.count;) {
		struct span span = { .start = start };
		memcpy(&span.header, whole.bytes.items + start, sizeof(span.header));
		start = span.end =
			start + sizeof(span.header) + span.header.fact_bytes + span.header.packed_bytes;
		struct byte_source from = { whole.bytes.items + span.start + sizeof(span.header),
					    whole.bytes.items + span.end, false };
		struct thread_facts facts;
		take_numbers(&from, &facts, sizeof(facts));
		span.calls = span.header.kind == SEGMENT_STEPS ? facts.calls : 0;
		vector_push(&whole.spans, span);
	}
}

static int write_whole(void **state)
{
	(void)state;
	model threads = model_create(11, 2, 50, 12);
	struct rig rig = rig_start((struct trace_writer_options){ .ticks_are_cycles = true });
	trace_writer_add_record(rig.writer, rig_thread(&rig, 9), 1, 2000, "a record", 8);
	trace_writer_note_loss(rig.writer, "a reason", 2);
	model_write(&threads, &rig, 2, 15);
	const struct trace *trace = rig_finish(&rig);
	whole.calls = trace->calls;
	whole.bytes = read_file(trace_path());
	find_spans();
	trace_close(trace);
	model_free(&threads);
	return 0;
}

static int free_whole(void **state)
{
	(void)state;
	vector_free(&whole.bytes);
	vector_free(&whole.spans);
	return 0;
}

static byte_list copy_whole(void)
{
	byte_list copy = { 0 };
	bytes_append(&copy, whole.bytes.items, whole.bytes.count);
	check(copy.items, "the trace is empty\n");
	return copy;
}

static const struct trace *open_bytes(const void *bytes, size_t size)
{
	write_file(trace_path(), bytes, size);
	return open_trace(trace_path());
}

// It must yield the calls of every segment outside the bytes from `start` to `end`.
static void assert_rest_is_read(const struct trace *trace, size_t start, size_t end)
{
	uint64_t calls = 0;
	vector_each(span, &whole.spans)
		calls += span->end <= start || span->start >= end ? span->calls : 0;
	check(!trace->is_complete && trace->problem_count, "bytes %zu to %zu are not missed\n", start, end);
	thread_steps got = read_steps(trace, NULL);
	check(trace->calls == calls && count_kind(&got, STEP_CALL) == calls,
	      "good calls are lost with bytes %zu to %zu\n", start, end);
	free_steps(&got);
}

static void every_cut_yields_the_segments_before_it(void **state)
{
	(void)state;
	for (size_t size = strlen(FILE_MAGIC); size < whole.bytes.count; size++) {
		const struct trace *trace = open_bytes(whole.bytes.items, size);
		assert_rest_is_read(trace, size, whole.bytes.count);
		assert_true(has_problem(trace, "the end") && !has_problem(trace, "names"));
		trace_close(trace);
	}
}

static void any_changed_byte_costs_only_its_segment(void **state)
{
	(void)state;
	byte_list bytes = copy_whole();
	for (size_t at = 0; at < bytes.count; at++) {
		bytes.items[at] ^= 1 << at % 8;
		const struct trace *trace = open_bytes(bytes.items, bytes.count);
		assert_rest_is_read(trace, at, at + 1);
		assert_true(has_problem(trace, "damaged") && !has_problem(trace, "names") &&
			    !has_problem(trace, "commands"));
		trace_close(trace);
		bytes.items[at] = whole.bytes.items[at];
	}
	vector_free(&bytes);
}

static void bytes_taken_out_or_put_in_cost_only_their_segments(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (int round = 0; round < 300; round++) {
		size_t start = random_below(&seed, whole.bytes.count),
		       end = start + 1 + random_below(&seed, 600);
		if (end > whole.bytes.count)
			continue;
		byte_list bytes = { 0 };
		bytes_append(&bytes, whole.bytes.items, start);
		// The filling differs from what it replaces at both ends.
		vector_push(&bytes, (uint8_t)~whole.bytes.items[start]);
		for (size_t filling = random_below(&seed, round % 2 ? 5000 : 5); filling; filling--)
			vector_push(&bytes, (uint8_t)random_below(&seed, 256));
		vector_push(&bytes, (uint8_t)~whole.bytes.items[end - 1]);
		bytes_append(&bytes, whole.bytes.items + end, whole.bytes.count - end);
		const struct trace *trace = open_bytes(bytes.items, bytes.count);
		assert_rest_is_read(trace, start, end);
		trace_close(trace);
		vector_free(&bytes);
	}
}

static void calls_are_cut_at_a_gap_and_reopened_after_it(void **state)
{
	(void)state;
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	struct writer_stream *stream = rig_thread(&rig, 1);
	const struct trace_event events[] = {
		event_of(1, EVENT_ENTRY, 'a', 800), event_of(2, EVENT_ENTRY, 'b', 400),
		event_of(3, EVENT_EXIT, 'b', 400),  event_of(4, EVENT_ENTRY, 'c', 400),
		event_of(5, EVENT_EXIT, 'c', 400),  event_of(6, EVENT_EXIT, 'a', 800)
	};
	size_t ends[3];
	for (size_t i = 0; i < COUNT(ends); i++) {
		trace_writer_add_events(rig.writer, stream, &events[2 * i], 2);
		trace_writer_flush(rig.writer);
		ends[i] = trace_writer_totals(rig.writer).file_bytes;
	}
	trace_close(rig_finish(&rig));
	byte_list bytes = read_file(trace_path());
	memset(bytes.items + ends[0], 0, ends[1] - ends[0]);
	const struct trace *trace = open_bytes(bytes.items, bytes.count);
	thread_steps got = read_steps(trace, NULL);
	scoped_memory char *text = steps_text(&got.items[0], true);
	assert_string_equal(text, "a(1 b(2 /)2 /)2 a~(5 c~(5 )5 )6 ");
	assert_true(has_problem(trace, "1 of 3 calls"));
	free_steps(&got);
	trace_close(trace);

	// Cut as well, it has neither copy of the last name.
	trace = open_bytes(bytes.items, ends[2]);
	assert_string_equal(trace->functions[1].name, "b");
	assert_string_equal(trace->functions[2].name, "(function 2)");
	assert_true(has_problem(trace, "the names of 1 of 3 functions"));
	trace_close(trace);
	vector_free(&bytes);
}

static bool touch_record(void *user, const struct trace_record *record)
{
	*(uint32_t *)user += checksum(record->bytes, record->size);
	return true;
}

// With its checksums made good, a segment may say anything. The reader's promises must hold all the same.
static void forged_segments_give_nested_steps(void **state)
{
	(void)state;
	uint64_t seed = 3, refused = 0;
	for (int round = 0; round < 1200; round++) {
		byte_list bytes = copy_whole();
		struct span span = whole.spans.items[random_below(&seed, whole.spans.count)];
		uint8_t *body = bytes.items + span.start + sizeof(span.header);
		size_t size = span.end - span.start - sizeof(span.header);
		for (uint64_t changes = 1 + random_below(&seed, 3); changes; changes--)
			body[random_below(&seed, size)] ^= (uint8_t)(1 << random_below(&seed, 8));
		span.header.body_check = checksum(body, size);
		span.header.check = CHECK_OF(&span.header);
		memcpy(bytes.items + span.start, &span.header, sizeof(span.header));
		const struct trace *trace = open_bytes(bytes.items, bytes.count);
		for (size_t i = 0; i < trace->thread_count; i++)
			assert_true(trace->threads[i].process < trace->process_count);
		struct trace_selection selection = {
			.in_file_order = round & 1,
			.from_ns = round & 2 ? trace->start_ns / 2 + trace->end_ns / 2 : 0
		};
		thread_steps got;
		refused += !try_read_steps(trace, &selection, &got);
		uint32_t sum = 0;
		struct error err;
		refused += !trace_each_record(trace, NULL, touch_record, &sum, &err);
		free_steps(&got);
		trace_close(trace);
		vector_free(&bytes);
	}
	assert_true(refused > 0);
}

static void assert_refused(const void *bytes, size_t size, const char *complaint)
{
	struct error err;
	write_file(trace_path(), bytes, size);
	assert_null(trace_open(trace_path(), &err));
	check(strstr(err.message, complaint), "%s\n", err.message);
}

static void other_files_and_newer_versions_are_refused_by_name(void **state)
{
	(void)state;
	assert_refused("", 0, "is empty");
	assert_refused("#!/bin/sh\n", 10, "not a Stylet trace");
	struct file_identity identity;
	memcpy(&identity, whole.bytes.items, sizeof(identity));
	identity.version = 2;
	identity.check = CHECK_OF(&identity);
	assert_refused(&identity, sizeof(identity), "trace format version 2");
}

static void a_file_that_shrinks_while_open_is_reported(void **state)
{
	(void)state;
	const struct trace *trace = open_bytes(whole.bytes.items, whole.bytes.count);
	assert_int_equal(truncate(trace_path(), (off_t)whole.bytes.count / 2), 0);
	thread_steps got;
	assert_false(try_read_steps(trace, NULL, &got));
	assert_in_range(count_kind(&got, STEP_CALL), 1, whole.calls - 1);
	free_steps(&got);
	trace_close(trace);
}

// Returns the old limit. A write past it fails as on a full disk.
static rlim_t limit_files(rlim_t bytes)
{
	struct rlimit limit;
	getrlimit(RLIMIT_FSIZE, &limit);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ bytes, limit.rlim_max });
	return limit.rlim_cur;
}

static void a_full_disk_leaves_a_file_that_counts_its_loss(void **state)
{
	(void)state;
	model threads = model_create(13, 2, 20000, 30);
	uint64_t calls = 0;
	vector_each(thread, &threads)
		vector_each(step, &thread->steps)
			calls += step->kind == STEP_CALL;
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	rlim_t old_limit = limit_files(30000);
	model_write(&threads, &rig, 1, 500);
	bool has_failed = trace_writer_failure(rig.writer);
	struct error err;
	struct trace_totals totals;
	bool is_complete = trace_writer_finish(rig.writer, &totals, &err);
	limit_files(old_limit);
	assert_true(has_failed && !is_complete && strstr(err.message, "cannot write the trace"));

	const struct trace *trace = open_trace(trace_path());
	assert_true(has_problem(trace, "writing stopped early: File too large"));
	assert_true(trace->calls && trace->calls == totals.calls && trace->lost == totals.lost);
	assert_int_equal(trace->calls + trace->lost, calls);
	trace_close(trace);
	model_free(&threads);
}

static void a_failed_dump_leaves_the_earlier_one_and_can_be_repeated(void **state)
{
	(void)state;
	model threads = model_create(17, 1, 2000, 30);
	struct rig rig = rig_start((struct trace_writer_options){ .flight_bytes = 100000 });
	struct error err;
	assert_true(trace_writer_dump(rig.writer, &err));
	model_write(&threads, &rig, 1, 500);
	rlim_t old_limit = limit_files(1000);
	bool is_dumped = trace_writer_dump(rig.writer, &err);
	limit_files(old_limit);
	const struct trace *trace = open_trace(trace_path());
	assert_true(!is_dumped && trace->is_complete && !trace->calls);
	trace_close(trace);
	trace = rig_finish(&rig);
	thread_steps got = read_steps(trace, NULL);
	assert_same_steps(&got.items[0], &threads.items[0].steps);
	free_steps(&got);
	trace_close(trace);
	model_free(&threads);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cut_yields_the_segments_before_it),
		cmocka_unit_test(any_changed_byte_costs_only_its_segment),
		cmocka_unit_test(bytes_taken_out_or_put_in_cost_only_their_segments),
		cmocka_unit_test(calls_are_cut_at_a_gap_and_reopened_after_it),
		cmocka_unit_test(forged_segments_give_nested_steps),
		cmocka_unit_test(other_files_and_newer_versions_are_refused_by_name),
		cmocka_unit_test(a_file_that_shrinks_while_open_is_reported),
		cmocka_unit_test(a_full_disk_leaves_a_file_that_counts_its_loss),
		cmocka_unit_test(a_failed_dump_leaves_the_earlier_one_and_can_be_repeated),
	};
	return cmocka_run_group_tests(tests, write_whole, free_whole);
}
