// The recording's service, with this process playing the agent's part.
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmocka.h>
#undef fail // base/error.h has a function of this name

#include "base/futex.h"
#include "base/memory.h"
#include "base/scoped.h"
#include "trace/file/reader.h"
#include "trace/service/recording.h"

enum {
	BUFFER_BYTES = 4096,
	BUFFERS = 8,
	QUEUE_BYTES = QUEUE_HEADER_BYTES + BUFFERS * BUFFER_BYTES,
	CALLS_PER_BUFFER = (BUFFER_BYTES - sizeof(struct queue_buffer)) / (2 * sizeof(struct trace_event)),
	FUNCTIONS = 1000,
};

static struct trace_queue *queue;
static struct recording *recording;
static const struct trace *trace;
static char folder[64], path[128];
static unsigned failures;
static struct error err;

#define WAIT_UNTIL(condition)                                                                        \
	for (int64_t deadline = monotonic_ns() + 60 * NS_PER_SECOND; !(condition); sleep_ns(100000)) \
	assert_true(monotonic_ns() < deadline)

static bool describe(void *user, uint32_t number, struct recorded_function *function_ret)
{
	(void)user;
	*function_ret = (struct recorded_function){ "function", "module", number, true };
	return number < FUNCTIONS;
}

static void count_failure(void *user, const struct error *cause)
{
	(void)user, (void)cause;
	__atomic_fetch_add(&failures, 1, __ATOMIC_SEQ_CST);
}

static int set_up(void **state)
{
	(void)state;
	queue = mmap(NULL, QUEUE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	snprintf(folder, sizeof(folder), "/tmp/stylet-test-XXXXXX");
	snprintf(path, sizeof(path), "%s/trace", mkdtemp(folder) ? folder : "");
	trace = NULL;
	return queue == MAP_FAILED;
}

static int tear_down(void **state)
{
	(void)state;
	trace_close(trace);
	unlink(path);
	return munmap(queue, QUEUE_BYTES) || rmdir(folder);
}

static void start(uint64_t flight_bytes)
{
	recording = recording_start(&(struct recording_options){ .path = path,
								 .queue = queue,
								 .shape = { BUFFER_BYTES, BUFFERS, false },
								 .flight_bytes = flight_bytes,
								 .describe = describe,
								 .failed = count_failure },
				    &err);
	assert_non_null(recording);
}

static void open_as(uint32_t number, pid_t pid)
{
	recording_open_session(recording, number, pid, "/program", "a\0b", 4);
}

static void read_file(void)
{
	trace_close(trace);
	assert_non_null(trace = trace_open(path, &err));
	assert_true(trace->is_complete);
}

static void finish(void)
{
	assert_true(recording_finish(recording, &(struct recording_progress){ 0 }, &err));
	read_file();
}

static uint64_t loss(const char *words)
{
	for (size_t i = 0; i < trace->loss_count; i++)
		if (strstr(trace->losses[i].reason, words))
			return trace->losses[i].count;
	return 0;
}

static uint32_t state_of(int index)
{
	return __atomic_load_n(&queue->states[index], __ATOMIC_SEQ_CST);
}

static struct queue_buffer *buffer_at(int index)
{
	return (void *)((char *)queue + QUEUE_HEADER_BYTES + index * BUFFER_BYTES);
}

// Waits for one, and returns its index.
static int take(uint32_t number, uint32_t stream, uint64_t sequence)
{
	for (;;) {
		uint32_t bell = __atomic_load_n(&queue->free_bell, __ATOMIC_SEQ_CST);
		__atomic_fetch_add(&queue->waiters, 1, __ATOMIC_SEQ_CST);
		int index = 0;
		while (index < BUFFERS &&
		       !__sync_bool_compare_and_swap(&queue->states[index], BUFFER_FREE, number))
			index++;
		if (index == BUFFERS)
			futex_wait(&queue->free_bell, bell, 1000 * NS_PER_SECOND);
		__atomic_fetch_sub(&queue->waiters, 1, __ATOMIC_SEQ_CST);
		if (index == BUFFERS)
			continue;
		struct queue_buffer *buffer = buffer_at(index);
		buffer->stream = stream;
		buffer->tid = (int32_t)stream;
		buffer->sequence = sequence;
		buffer->pid = getpid();
		buffer->lost_calls = 0;
		__atomic_store_n(&buffer->is_ready, true, __ATOMIC_RELEASE);
		return index;
	}
}

static void add_calls(int index, uint32_t function, int count)
{
	struct queue_buffer *buffer = buffer_at(index);
	uint64_t what = UINT64_C(1) << 40 | function << EVENT_FUNCTION_SHIFT;
	for (int i = 0; i < 2 * count; i++) {
		buffer->events[buffer->bytes / sizeof(struct trace_event)] =
			(struct trace_event){ (uint64_t)monotonic_ns(),
					      what | (i % 2 ? EVENT_EXIT : EVENT_ENTRY) };
		__atomic_store_n(&buffer->bytes, buffer->bytes + sizeof(struct trace_event),
				 __ATOMIC_RELEASE);
	}
}

static void hand_in(int index)
{
	__atomic_fetch_or(&queue->states[index], BUFFER_FULL, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&queue->is_asleep, __ATOMIC_SEQ_CST))
		futex_ring(&queue->full_bell);
}

// Each buffer calls the function whose number is its sequence.
static void *fill_stream(void *stream)
{
	for (uint32_t sequence = 0; sequence < FUNCTIONS; sequence++) {
		int index = take(1, (uint32_t)(uintptr_t)stream, sequence);
		add_calls(index, sequence, CALLS_PER_BUFFER);
		hand_in(index);
	}
	return NULL;
}

static void expect_rising_functions(void)
{
	struct trace_cursor *cursor = trace_cursor_open(trace, NULL);
	uint64_t last[BUFFERS] = { 0 };
	for (struct trace_batch batch; trace_cursor_next(cursor, &batch);)
		for (size_t i = 0; i < batch.count; i++) {
			uint64_t function = trace->functions[batch.steps[i].function].address;
			assert_in_range(function, last[batch.thread], last[batch.thread] + 1);
			last[batch.thread] = function;
		}
	assert_true(trace_cursor_close(cursor, &err));
}

static void threads_that_share_few_buffers_keep_their_order(void **state)
{
	(void)state;
	start(0);
	open_as(1, getpid());
	pthread_t threads[4];
	for (uintptr_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, fill_stream, (void *)i), 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	WAIT_UNTIL(__atomic_load_n(&queue->is_asleep, __ATOMIC_SEQ_CST));
	finish();
	assert_int_equal(trace->calls, COUNT(threads) * FUNCTIONS * CALLS_PER_BUFFER);
	assert_int_equal(trace->thread_count, COUNT(threads));
	assert_int_equal(trace->loss_count, 0);
	expect_rising_functions();
}

static void buffers_before_their_session_wait_for_it_and_are_sorted(void **state)
{
	(void)state;
	start(0);
	for (uint32_t sequence = 3; sequence-- > 0;) {
		int index = take(5, 1, sequence);
		add_calls(index, sequence, 2);
		hand_in(index);
	}
	open_as(5, 1234);
	recording_end_session(recording, 5, PROCESS_EXITED, 3);
	finish();
	assert_int_equal(trace->calls, 6);
	assert_int_equal(trace->process_count, 1);
	assert_int_equal(trace->processes[0].pid, 1234);
	assert_string_equal(trace->processes[0].command, "a b");
	assert_int_equal(trace->processes[0].status, 3);
	expect_rising_functions();
}

static void buffers_whose_session_never_opens_are_still_taken(void **state)
{
	(void)state;
	start(0);
	fill_stream(NULL);
	finish();
	assert_int_equal(trace->calls, FUNCTIONS * CALLS_PER_BUFFER);
	assert_string_equal(trace->processes[0].program, "(unknown)");
}

static void a_killed_process_loses_nothing_and_nothing_counts_twice(void **state)
{
	(void)state;
	start(0);
	int index = take(1, 1, 0);
	open_as(1, getpid());
	add_calls(index, 0, 3);
	WAIT_UNTIL(recording_progress(recording).calls == 3);
	pid_t child = fork();
	if (child == 0) {
		add_calls(index, 0, 4);
		raise(SIGKILL);
	}
	assert_int_equal(waitpid(child, NULL, 0), child);
	recording_end_session(recording, 1, PROCESS_KILLED, SIGKILL);
	assert_int_equal(state_of(index), BUFFER_FREE);
	finish();
	assert_int_equal(trace->calls, 7);
}

static void a_late_write_reaches_no_other_process(void **state)
{
	(void)state;
	start(0);
	open_as(1, getpid());
	int late = take(1, 1, 0);
	add_calls(late, 0, 2);
	recording_close_session(recording, 1);
	open_as(1, getppid());
	int other = take(1, 2, 0);
	assert_int_not_equal(other, late);
	add_calls(other, 1, 5);
	add_calls(late, 0, 1);
	hand_in(late);
	WAIT_UNTIL(state_of(late) == BUFFER_FREE);
	finish();
	assert_int_equal(trace->calls, 7);
	assert_int_equal(loss("outside"), 1);
}

static void a_process_that_runs_on_after_its_session_never_waits(void **state)
{
	(void)state;
	start(0);
	open_as(1, getpid());
	recording_close_session(recording, 1);
	for (uint32_t sequence = 1; sequence <= 10 * BUFFERS; sequence++) {
		int index = take(1, 1, sequence);
		add_calls(index, 0, 1);
		hand_in(index);
	}
	finish();
	assert_int_equal(trace->process_count, 1);
	assert_int_equal(loss("outside"), 10 * BUFFERS);
}

static void drops_count_once_whether_or_not_a_buffer_tells(void **state)
{
	(void)state;
	start(1 << 20);
	open_as(1, getpid());
	int index = take(1, 1, 0);
	add_calls(index, 0, 2);
	queue->lost_calls = 10;
	assert_int_equal(recording_progress(recording).lost, 10);
	assert_true(recording_dump(recording, &err));
	read_file();
	assert_int_equal(trace->calls, 2);
	assert_int_equal(trace->lost, 10);

	hand_in(index);
	queue->lost_calls = 25;
	buffer_at(index = take(1, 1, 1))->lost_calls = 15;
	add_calls(index, 0, 1);
	recording_note_loss(recording, "something else", 4);
	finish();
	assert_int_equal(trace->calls, 3);
	assert_int_equal(trace->lost, 25);
	assert_int_equal(loss("something else"), 4);
}

static void wrong_sequences_and_lengths_are_noted_and_freed(void **state)
{
	(void)state;
	start(0);
	open_as(1, getpid());
	const uint64_t sequences[] = { 0, 5, 5, 6 };
	for (size_t i = 0; i < COUNT(sequences); i++) {
		int index = take(1, 1, sequences[i]);
		add_calls(index, 0, 1);
		if (sequences[i] == 6)
			buffer_at(index)->bytes = BUFFER_BYTES;
		hand_in(index);
		WAIT_UNTIL(state_of(index) == BUFFER_FREE);
	}
	finish();
	assert_int_equal(trace->calls, 2);
	assert_int_equal(loss("gaps"), 1);
	assert_int_equal(loss("repeated"), 1);
	assert_int_equal(loss("claimed more"), 1);
}

static void a_queue_full_of_changing_noise_does_no_harm(void **state)
{
	(void)state;
	start(0);
	unsigned short seed[3] = { 1, 2, 3 };
	for (uint32_t round = 0; round < 300; round++) {
		open_as(round % 3 + 1, getpid());
		for (int index = 0; index < BUFFERS; index++) {
			// Small numbers pass more checks.
			uint32_t mask = nrand48(seed) % 4 ? 3 : UINT32_MAX, *words = (void *)buffer_at(index);
			for (size_t i = 0; i < BUFFER_BYTES / sizeof(*words); i++)
				words[i] = (uint32_t)jrand48(seed) & (i < 16 ? mask : UINT32_MAX);
			buffer_at(index)->bytes = (uint32_t)nrand48(seed) % (BUFFER_BYTES + 100);
			queue->states[index] = (uint32_t)jrand48(seed) & (mask | BUFFER_FULL);
		}
		queue->is_asleep = queue->waiters = (uint32_t)nrand48(seed) % 2;
		queue->lost_calls = (uint64_t)jrand48(seed);
		recording_close_session(recording, (uint32_t)nrand48(seed) % 4 + 1);
	}
	finish();
	assert_true(trace->calls > 0);
}

static void after_a_write_error_buffers_are_still_taken(void **state)
{
	(void)state;
	assert_int_equal(mkfifo(path, 0600), 0);
	int reader = open(path, O_RDONLY | O_NONBLOCK);
	start(0);
	close(reader);
	open_as(1, getpid());
	fill_stream(NULL);
	WAIT_UNTIL(__atomic_load_n(&failures, __ATOMIC_SEQ_CST));
	struct recording_progress totals;
	assert_false(recording_finish(recording, &totals, &err));
	assert_int_equal(failures, 1);
	assert_int_equal(totals.lost, FUNCTIONS * CALLS_PER_BUFFER);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(threads_that_share_few_buffers_keep_their_order),
		TEST(buffers_before_their_session_wait_for_it_and_are_sorted),
		TEST(buffers_whose_session_never_opens_are_still_taken),
		TEST(a_killed_process_loses_nothing_and_nothing_counts_twice),
		TEST(a_late_write_reaches_no_other_process),
		TEST(a_process_that_runs_on_after_its_session_never_waits),
		TEST(drops_count_once_whether_or_not_a_buffer_tells),
		TEST(wrong_sequences_and_lengths_are_noted_and_freed),
		TEST(a_queue_full_of_changing_noise_does_no_harm),
		TEST(after_a_write_error_buffers_are_still_taken),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
