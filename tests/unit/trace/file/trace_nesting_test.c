// Each rule by which raw events become nested steps.
#include <string.h>

#include "base/scoped.h"
#include "support.h"

#define STACK UINT64_C(0x7f0000000000)

enum { FAR_APART = 100000000 };

// "+a8" enters a, "=a8" by a tail call and "-a8" leaves it, with its frame 8 bytes down the stack; "#" loses
// three calls, "%" an unknown number, and "|" is a flush. Time is 10 at the first, and moves on by 10 with
// each event.
static char *steps_of(const char *script, struct trace_writer_options options, bool with_times)
{
	struct rig rig = rig_start(options);
	struct writer_stream *stream = rig_thread(&rig, 1);
	uint64_t ns = 0;
	for (const char *at = script; *at; at += strspn(at, " ")) {
		char mark = *at++, *end;
		if (mark == '#' || mark == '%') {
			trace_writer_lose_calls(rig.writer, stream, mark == '#' ? 3 : 0);
		} else if (mark == '|') {
			trace_writer_flush(rig.writer);
		} else {
			enum event_kind kind = mark == '+'   ? EVENT_ENTRY
					       : mark == '=' ? EVENT_TAIL_ENTRY
							     : EVENT_EXIT;
			struct trace_event event = event_of(ns += 10, kind, (uint32_t)*at,
							    STACK - (uint64_t)strtoll(at + 1, &end, 10));
			trace_writer_add_events(rig.writer, stream, &event, 1);
			at = end;
		}
	}
	const struct trace *trace = rig_finish(&rig);
	thread_steps threads = read_steps(trace, NULL);
	assert_int_equal(count_kind(&threads, STEP_CALL), trace->calls);
	uint64_t entries = 0;
	for (const char *at = script; *at; at++)
		entries += *at == '+' || *at == '=';
	assert_int_equal(trace->calls + trace->filtered, entries);
	char *text = steps_text(&threads.items[0], with_times);
	free_steps(&threads);
	trace_close(trace);
	return text;
}

struct row {
	const char *name, *script, *steps;
	struct trace_writer_options options;
};

static void check_rows(const struct row *rows, size_t count, bool with_times)
{
	for (const struct row *row = rows; row < rows + count; row++) {
		scoped_memory char *steps = steps_of(row->script, row->options, with_times);
		check(strcmp(steps, row->steps) == 0, "%s: %s, not %s\n", row->name, steps, row->steps);
	}
}

static void calls_are_closed_by_their_frames(void **state)
{
	(void)state;
	static const struct row rows[] = {
		{ "plain", "+a0 +b16 -b16 +c16 -c16 -a0", "a(b()c())", { 0 } },
		{ "an exit further out", "+a0 +b16 +c32 -a0", "a(b(c(!)!))", { 0 } },
		{ "recursion", "+a0 +a16 +a32 -a16 -a0", "a(a(a(!)))", { 0 } },
		{ "an entry at an open frame", "+a0 +b16 +c32 +d16 -d16 -a0", "a(b(c(!)!)d())", { 0 } },
		{ "an entry above an open frame", "+a0 +b160 +d80 -d80 -a0", "a(b(!)d())", { 0 } },
		{ "an entry above all", "+a160 +b320 +c0 -c0", "a(b(!)!)c()", { 0 } },
		{ "unwinding a large frame", "+a0 +b16 +c500000 +d16 -d16 -a0", "a(b(c(!)!)d())", { 0 } },
		{ "exits without entries", "-x16 +a16 -y32 -z16 -a16 -w0", "a()", { 0 } },
		{ "a tail chain", "+a0 +b16 =c16 =d16 -d16 -c16 -b16 -a0", "a(b(c(d())))", { 0 } },
		{ "a tail chain of one function", "+a0 =a0 =a0 -a0 -a0 -a0", "a(a(a()))", { 0 } },
		{ "an abandoned tail chain", "+a0 +b16 =c16 +d16 -d16 -a0", "a(b(c(!)!)d())", { 0 } },
		{ "a tail call after a catch", "+a0 +b50000 =c0 -c0 -a0", "a(b(!)c())", { 0 } },
		{ "open at the end", "+a0 +b16", "a(b(...)...)", { 0 } },
		{ "a loss", "+a0 +b16 # -b16 +c16 -c16 -a0", "a(b(/)/)c()", { 0 } },
		{ "a gap of unknown size", "+a0 % +b16 -b16 -a0", "a(/)b()", { 0 } },
		{ "a function without exits", "+a0 +u16 +b32 -b32 +u16 -a0", "a(u(?)b()u(?))", { 0 } },
		{ "an unknown function", "+a0 +?16 -?16 -a0", "a(?())", { 0 } },
		{ "across segments", "+a0 | +b16 | +c32 | -b16 | -a0", "a(b(c(!)))", { 0 } },
	};
	check_rows(rows, COUNT(rows), false);
}

static void other_stacks_leave_live_calls_open(void **state)
{
	(void)state;
	static const struct row rows[] = {
		{ "a handler far below", "+a0 +b16 +h9000000 -h9000000 -b16 -a0", "a(b(h()))", { 0 } },
		{ "a handler far above",
		  "+a9000000 +b9000016 +h0 +i16 -i16 -h0 -b9000016 -a9000000",
		  "a(b(h(i())))",
		  { 0 } },
		{ "a handler's stack in an outer frame",
		  "+a0 +b66000 +h3000 -h3000 -b66000 -a0",
		  "a(b(h()))",
		  { 0 } },
		{ "a jump out of a handler above",
		  "+a9000000 +b9000016 +h0 +c9000016 -c9000016 -a9000000",
		  "a(b(h(>)!)c())",
		  { 0 } },
		{ "the same handler again",
		  "+a0 +b16 +h9000000 +b16 +h9000000 -h9000000 -b16 -a0",
		  "a(b(h(>)!)b(h()))",
		  { 0 } },
		{ "a coroutine that goes on with an exit",
		  "+m0 +r16 +c9000000 +y9000016 -r16 +r16 -y9000016 -c9000000 -r16 -m0",
		  "m(r(c(y(>)>))r(c~(y~())))",
		  { 0 } },
		{ "a coroutine that goes on with an entry",
		  "+m0 +r16 +c9000000 -r16 +r16 +w9000016 -w9000016 -c9000000 -r16 -m0",
		  "m(r(c(>))r(c~(w())))",
		  { 0 } },
		{ "coroutines on neighbouring stacks",
		  "+m0 +r16 +c9065536 -r16 +r16 +d9000000 -r16 +r16 -c9065536 -r16 +r16 -d9000000 -r16 -m0",
		  "m(r(c(>))r(d(>))r(c~())r(d~()))",
		  { 0 } },
	};
	check_rows(rows, COUNT(rows), false);
}

static void steps_have_the_times_that_the_events_tell(void **state)
{
	(void)state;
	static const struct row rows[] = {
		{ "unwound", "+a0 +b16 +c16 -a0", "a(10 b(20 !)30 c(30 !)40 )40 ", { 0 } },
		{ "cut", "+a0 +b16 -b16 # +c16", "a(10 b(20 )30 /)30 c(40 ...)40 ", { 0 } },
		{ "entries only",
		  "+a0 +b16 -b16 =c0 +u16",
		  "a(10 ?)10 b(20 ?)20 c(40 ?)40 u(50 ?)50 ",
		  { .entries_only = true } },
		{ "a depth limit",
		  "+a0 +b16 +c32 +u48 -c32 -b16 -a0",
		  "a(10 b(20 )60 )70 ",
		  { .most_depth = 2 } },
		{ "a least duration",
		  "+a0 +b16 | -b16 +c16 +d32 -d32 | -c16 -a0",
		  "a(10 c(40 )70 )80 ",
		  { .least_duration_ns = 30 } },
		{ "a coroutine's call counts once it is long enough",
		  "+r0 +c9000000 -r0 +r0 +w9000016 -w9000016 -c9000000 -r0",
		  "r(10 )30 r(40 c(50 )70 )80 ",
		  { .least_duration_ns = 20 } },
	};
	check_rows(rows, COUNT(rows), true);
}

static void thousands_of_coroutines_keep_the_depth_small(void **state)
{
	(void)state;
	enum { COROUTINES = 3000, ROUNDS = 3 };
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	struct writer_stream *stream = rig_thread(&rig, 1);
	for (uint64_t i = 0; i < COROUTINES * ROUNDS; i++) {
		uint64_t top = STACK - i % COROUTINES * FAR_APART;
		const struct trace_event events[] = { event_of(i, EVENT_EXIT, 'y', top),
						      event_of(i, EVENT_ENTRY, 'w', top),
						      event_of(i, EVENT_EXIT, 'w', top),
						      event_of(i, EVENT_ENTRY, 'y', top) };
		trace_writer_add_events(rig.writer, stream, events, COUNT(events));
	}
	const struct trace *trace = rig_finish(&rig);
	assert_int_equal(trace->calls, 2 * COROUTINES * ROUNDS);
	thread_steps threads = read_steps(trace, NULL);
	int depth = 0;
	vector_each(step, &threads.items[0]) {
		depth += step_is_enter(step) ? 1 : -1;
		assert_true(depth <= 16);
		assert_true(step->function != 'w' || step->kind == STEP_CALL || step->kind == STEP_RETURN);
	}
	free_steps(&threads);
	trace_close(trace);
}

static void calls_past_the_greatest_depth_are_counted_untimed(void **state)
{
	(void)state;
	enum { EXCESS = 5, DEPTH = TRACE_MOST_DEPTH - 1 + EXCESS };
	scoped_memory struct trace_event *events = allocate(2 * DEPTH, sizeof(*events));
	for (uint64_t i = 0; i < DEPTH; i++) {
		events[i] = event_of(i, EVENT_ENTRY, 'a', STACK - 16 * i);
		events[2 * DEPTH - 1 - i] = event_of(2 * DEPTH - i, EVENT_EXIT, 'a', STACK - 16 * i);
	}
	struct rig rig = rig_start((struct trace_writer_options){ 0 });
	trace_writer_add_events(rig.writer, rig_thread(&rig, 1), events, 2 * DEPTH);
	const struct trace *trace = rig_finish(&rig);
	thread_steps threads = read_steps(trace, NULL);
	assert_int_equal(count_kind(&threads, STEP_CALL), DEPTH);
	assert_int_equal(count_kind(&threads, STEP_RETURN), DEPTH - EXCESS);
	assert_int_equal(count_kind(&threads, STEP_UNTIMED), EXCESS);
	free_steps(&threads);

	// From the middle, most open calls are too deep to be listed, but all later calls are there.
	threads = read_steps(trace, &(struct trace_selection){ .from_ns = DEPTH / 2 });
	assert_int_equal(count_kind(&threads, STEP_CALL), DEPTH - DEPTH / 2);
	assert_true(count_kind(&threads, STEP_REOPEN) >= 1024);
	free_steps(&threads);
	trace_close(trace);
}

static struct trace_event wild_event(uint64_t *seed, uint64_t *ticks)
{
	*ticks += random_below(seed, 300) - 50;
	struct trace_event event = event_of(
		*ticks, (enum event_kind)random_below(seed, 4), 'r' + (uint32_t)random_below(seed, 4),
		random_below(seed, 40) * FAR_APART * !random_below(seed, 3) + random_below(seed, 8) * 4000);
	if (!random_below(seed, 200))
		event.what = random_below(seed, UINT64_MAX);
	if (!random_below(seed, 20000))
		event.ticks = UINT64_MAX - random_below(seed, UINT64_MAX);
	return event;
}

static void any_events_give_nested_steps_and_an_exact_count(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 24; round++) {
		uint64_t seed = round, ticks = 100, entries = 0;
		struct rig rig =
			rig_start((struct trace_writer_options){ .ticks_are_cycles = round & 1,
								 .most_depth = round & 2 ? 3 : 0,
								 .least_duration_ns = round & 4 ? 200 : 0,
								 .entries_only = round / 2 == 4 });
		struct writer_stream *stream = rig_thread(&rig, 1);
		for (int i = 0; i < 200; i++) {
			struct trace_event events[100];
			for (size_t j = 0; j < COUNT(events); j++) {
				events[j] = wild_event(&seed, &ticks);
				entries += events[j].what % 4 == EVENT_ENTRY ||
					   events[j].what % 4 == EVENT_TAIL_ENTRY;
			}
			trace_writer_add_events(rig.writer, stream, events, COUNT(events));
			if (!random_below(&seed, 20))
				trace_writer_flush(rig.writer);
		}
		const struct trace *trace = rig_finish(&rig);
		thread_steps threads = read_steps(trace, NULL);
		assert_int_equal(count_kind(&threads, STEP_CALL) + trace->filtered, entries);
		assert_true(round & 6 || !trace->filtered);
		free_steps(&threads);
		trace_close(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_are_closed_by_their_frames),
		cmocka_unit_test(other_stacks_leave_live_calls_open),
		cmocka_unit_test(steps_have_the_times_that_the_events_tell),
		cmocka_unit_test(thousands_of_coroutines_keep_the_depth_small),
		cmocka_unit_test(calls_past_the_greatest_depth_are_counted_untimed),
		cmocka_unit_test(any_events_give_nested_steps_and_an_exact_count),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
