// Locks and the output queue, with real threads and processes.
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "rig.h"
#include "runtime/queue.h"

enum { THREADS = 8, LINES = 40000, HITS = 300000 };

struct worker {
	pthread_t thread;
	struct script_context context;
	const struct format *head, *tail;
};

static int workers_done;

static void run_workers(struct rig *rig, struct worker model, void *(*work)(void *))
{
	struct worker workers[THREADS];
	workers_done = 0;
	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = model;
		workers[i].context = rig_thread(rig, i, 1);
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (; __atomic_load_n(&workers_done, __ATOMIC_ACQUIRE) < THREADS; usleep(1000))
		rig_printed(rig);
	for (uint32_t i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

static void *count_under_lock(void *argument)
{
	struct script_context *context = &((struct worker *)argument)->context;
	for (int i = 0; i < HITS && rig_lock(context); i++) {
		context->shared->target_pid++;
		rig_unlock(context);
	}
	__atomic_fetch_add(&workers_done, 1, __ATOMIC_RELEASE);
	return NULL;
}

static void contention_loses_no_hit(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	rig_start(&rig);
	run_workers(&rig, (struct worker){ 0 }, count_under_lock);
	assert_int_equal(rig.shared->target_pid, THREADS * HITS);
	assert_int_equal(rig.shared->losses[LOSS_LOCK], 0);
	rig_free(&rig);
}

static void a_stuck_holder_is_waited_for_once(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	rig_start(&rig);
	struct script_context holder = rig_thread(&rig, 0, 1), waiter = rig_thread(&rig, 1, 2);
	assert_true(rig_lock(&holder));
	rig_haste = 1000;
	assert_false(rig_lock(&waiter));
	// With the clock standing still, only giving up at once ends this wait.
	rig_haste = 0;
	assert_false(rig_lock(&waiter));
	assert_int_equal(rig.shared->losses[LOSS_LOCK], 2);

	script_host_release(rig.host, 2);
	assert_false(rig_lock(&waiter));
	script_host_release(rig.host, 1);
	assert_true(rig_lock(&waiter));
	assert_int_equal(rig.shared->shard_owners[0], 0);
	rig_free(&rig);
}

static const char padding[] = "0123456789abcdefghijklmnopqrstuvwxyz";

static void print_line(struct worker *worker, int64_t line)
{
	struct script_context *context = &worker->context;
	runtime_printf(context, worker->head, (int64_t[]){ (int64_t)context->lock_name, line });
	runtime_printf(context, worker->tail, (int64_t[]){ (int64_t)(padding + line % 36) });
	runtime_output_end(context);
}

static void *print_lines(void *worker)
{
	for (int64_t line = 0; line < LINES; line++)
		print_line(worker, line);
	__atomic_fetch_add(&workers_done, 1, __ATOMIC_RELEASE);
	return NULL;
}

static struct worker start_printing(struct rig *rig)
{
	uint32_t head = rig_format(rig, "%d %d ", 0), tail = rig_format(rig, "%s\n", 0);
	rig_start(rig);
	return (struct worker){ .context = rig_thread(rig, 0, 1),
				.head = rig_at(rig, head),
				.tail = rig_at(rig, tail) };
}

// Counts each thread's whole lines, which must be in order, and returns what follows them.
static const char *count_lines(const char *text, long counts[THREADS])
{
	for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
		int thread = text[0] - '1';
		assert_in_range(thread, 0, THREADS - 1);
		char want[64];
		long line = counts[thread]++;
		int length =
			snprintf(want, sizeof(want), "%d %ld %s\n", thread + 1, line, padding + line % 36);
		assert_memory_equal(text, want, (size_t)length);
	}
	return text;
}

static void each_handler_prints_in_one_piece(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	run_workers(&rig, start_printing(&rig), print_lines);
	long counts[THREADS] = { 0 };
	assert_string_equal(count_lines(rig_printed(&rig), counts), "");
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(counts[i], LINES);
	assert_int_equal(rig.shared->losses[LOSS_OUTPUT], 0);
	rig_free(&rig);
}

static void a_full_queue_counts_what_it_drops(void **state)
{
	(void)state;
	enum { PRINTED = QUEUE_WORDS / 3 + 1000 };
	struct rig rig = { 0 };
	struct worker worker = start_printing(&rig);
	rig_haste = 1000;
	for (int i = 0; i < PRINTED; i++) {
		assert_true(i > QUEUE_WORDS / 6 || !rig.shared->output_bell);
		runtime_printf(&worker.context, worker.tail, (int64_t[]){ (int64_t) "x" });
		if (rig.shared->losses[LOSS_OUTPUT])
			rig_haste = 0;
	}
	assert_int_equal(rig.shared->losses[LOSS_OUTPUT], 1000);
	assert_int_equal(strlen(rig_printed(&rig)), 2 * (PRINTED - 1000));
	print_line(&worker, 35);
	assert_string_equal(rig_printed(&rig) + 2 * (size_t)(PRINTED - 1000), "1 35 z\n");
	rig_free(&rig);
}

static void print_for_ever(struct worker *worker)
{
	for (int64_t line = 0;; line++) {
		print_line(worker, line);
		__atomic_store_n(&worker->context.shared->target_pid, line + 1, __ATOMIC_RELEASE);
	}
}

static void a_killed_writer_leaves_its_finished_records(void **state)
{
	(void)state;
	for (int round = 0; round < 20; round++) {
		struct rig rig = { 0 };
		struct worker worker = start_printing(&rig);
		pid_t child = fork();
		assert_true(child >= 0);
		if (child == 0)
			print_for_ever(&worker);
		while (!__atomic_load_n(&rig.shared->target_pid, __ATOMIC_ACQUIRE))
			usleep(100);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
		script_host_release(rig.host, 1);

		long counts[THREADS] = { 0 };
		count_lines(rig_printed(&rig), counts);
		assert_in_range(counts[0], rig.shared->target_pid, rig.shared->target_pid + 1);
		size_t before = rig.text_size;
		worker.context = rig_thread(&rig, 1, 2);
		print_line(&worker, 35);
		assert_string_equal(rig_printed(&rig) + before, "2 35 z\n");
		assert_int_equal(rig.shared->losses[LOSS_OUTPUT], 0);
		rig_free(&rig);
	}
}

static void print_escapes(struct rig *rig)
{
	uint32_t format = rig_format(rig, "\033[1m%s%s%s%c", 1), memory = rig_format(rig, "%.2m.", 0);
	uint32_t literal = rig_constant(rig, "\033[2m", 5);
	rig_start(rig);
	struct script_context context = rig_thread(rig, 0, 1);
	runtime_printf(&context, rig_at(rig, format),
		       (int64_t[]){ (int64_t)rig_at(rig, literal), (int64_t) "\033[2m",
				    (int64_t) "\033[3m\xc2\x9b\xc3\xa9\t", 7 });
	runtime_printf(&context, rig_at(rig, memory), (int64_t[]){ (int64_t) "\rx" });
	runtime_output_end(&context);
	rig_printed(rig);
}

static void only_literals_steer_a_terminal(void **state)
{
	(void)state;
	struct rig file = { 0 };
	print_escapes(&file);
	assert_string_equal(file.text, "\033[1m\033[2m\033[2m\033[3m\xc2\x9b\xc3\xa9\t\a\rx.");
	rig_free(&file);

	int screen, terminal;
	struct termios raw = { 0 };
	cfmakeraw(&raw);
	assert_int_equal(openpty(&screen, &terminal, NULL, &raw, NULL), 0);
	struct rig rig = { .output = fdopen(terminal, "w") };
	print_escapes(&rig);
	char shown[128] = "";
	for (size_t length = 0; !strchr(shown, '.'); length++)
		assert_int_equal(read(screen, shown + length, 1), 1);
	assert_string_equal(shown, "\033[1m\033[2m\033[2m\\x1b[3m\\xc2\\x9b\xc3\xa9\t\\x07\\x0dx.");
	rig_free(&rig);
	close(screen);
}

static void output_that_cannot_be_written_is_an_error(void **state)
{
	(void)state;
	struct rig rig = { .output = fopen("/dev/full", "w") };
	struct worker worker = start_printing(&rig);
	print_line(&worker, 0);
	struct error err;
	assert_false(script_host_drain(rig.host, &err));
	assert_non_null(strstr(err.message, "No space left"));
	rig_free(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(contention_loses_no_hit),
		cmocka_unit_test(a_stuck_holder_is_waited_for_once),
		cmocka_unit_test(each_handler_prints_in_one_piece),
		cmocka_unit_test(a_full_queue_counts_what_it_drops),
		cmocka_unit_test(a_killed_writer_leaves_its_finished_records),
		cmocka_unit_test(only_literals_steer_a_terminal),
		cmocka_unit_test(output_that_cannot_be_written_is_an_error),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
