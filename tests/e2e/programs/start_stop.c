// Starts and stops its clients itself, in six rounds. Each stretch between a start and a stop calls target() 310 times.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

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

int main(void)
{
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
