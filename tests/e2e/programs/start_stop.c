// Starts and stops its clients itself, in six rounds. Each stretch between a start and a stop calls target()
// 310 times.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dr_api.h"
#include "orders.h"

enum { THREADS = 3 };

static sem_t go[THREADS], done;
static long calls_each;
static volatile sig_atomic_t handled;

OPAQUE long target(long n)
{
	return n + 1;
}

static void call(long count)
{
	for (long i = 0; i < count; i++)
		CHECK(target(i) == i + 1);
}

static void *work(void *turn)
{
	while (sem_wait(turn) == 0) {
		call(calls_each);
		sem_post(&done);
	}
	exit(3);
}

// It has the allocator's lock at most moments.
static void *churn(void *unused)
{
	for (;;) {
		void *volatile block = malloc(5000);
		free(block);
	}
	return unused;
}

static void have_all_call(long count)
{
	calls_each = count;
	for (int i = 0; i < THREADS; i++)
		CHECK(sem_post(&go[i]) == 0 && sem_wait(&done) == 0);
}

static void count_signal(int number)
{
	handled += number == SIGUSR1;
}

static void check_signal(void)
{
	int before = handled;
	CHECK(raise(SIGUSR1) == 0 && handled == before + 1);
}

static void run_started(void)
{
	CHECK(dr_app_running_under_dynamorio());
	call(10);
	have_all_call(100);
	check_signal();
}

static void run_stopped(void)
{
	CHECK(!dr_app_running_under_dynamorio());
	call(1);
	have_all_call(1000);
	check_signal();
}

static void *start_and_stop(void *unused)
{
	for (int round = 0; round < 2; round++) {
		CHECK(dr_app_setup_and_start() == 0);
		call(10);
		dr_app_stop_and_cleanup();
	}
	return unused;
}

// Two threads at once, while a third forks.
static int run_rivals(void)
{
	pthread_t rivals[2];
	int status;
	for (int i = 0; i < 2; i++)
		CHECK(pthread_create(&rivals[i], NULL, start_and_stop, NULL) == 0);
	usleep(2000);
	if (fork() == 0)
		_exit(dr_app_setup());
	CHECK(wait(&status) > 0 && status == 0);
	CHECK(pthread_join(rivals[0], NULL) == 0 && pthread_join(rivals[1], NULL) == 0);
	return dr_app_running_under_dynamorio() || dr_app_handle_mbr_target(rivals) != rivals;
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		return run_rivals();
	pthread_t thread;
	signal(SIGUSR1, count_signal);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&thread, NULL, work, &go[i]) == 0);
	CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
	for (int round = 0; round < 3; round++) {
		CHECK(dr_app_setup() == 0);
		run_stopped();
		for (int i = 0; i < 2; i++) {
			dr_app_start();
			run_started();
			dr_app_stop();
			run_stopped();
		}
		CHECK(dr_app_cleanup() == 0);
		run_stopped();
	}
	dr_stats_t stats = { .size = sizeof(stats) };
	CHECK(dr_app_setup_and_start() == 0);
	run_started();
	dr_app_stop_and_cleanup_with_stats(&stats);
	CHECK(stats.peak_num_threads >= THREADS + 2);
	CHECK(dr_app_setup_and_start() == 0);
	run_started();
	dr_app_stop_and_cleanup();
	run_stopped();
	dr_app_take_over();
	dr_app_stop();
	run_started();
	return 0;
}
