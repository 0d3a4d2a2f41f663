// nesting MODE: overlaps calls of `target` and `forwards` in one way. Both return 3 * n + 1.
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "modes.h"
#include "opaque.h"

enum { THREADS = 4, COROUTINES = 8, ROUNDS = 50, STACK_BYTES = 64 * 1024 };

typedef void action(long n);

static _Atomic long returns;
static jmp_buf landing;
static ucontext_t scheduler, coroutines[COROUTINES];

OPAQUE long target(long n, action *inside)
{
	inside(n);
	returns++;
	return 3 * n + 1;
}

// Ends in a tail call.
OPAQUE long forwards(long n, action *inside)
{
	return target(n, inside);
}

static void nothing(long n)
{
	(void)n;
}

static void recurse(long n)
{
	if (n > 0)
		forwards(n - 1, recurse);
}

static void recursion(void)
{
	forwards(500, recurse);
}

static void give_way(long n)
{
	(void)n;
	sched_yield();
}

static void *call_often(void *first)
{
	for (long n = 0; n < 1000; n++)
		forwards((long)first + n, give_way);
	return NULL;
}

static void threads(void)
{
	pthread_t started[THREADS];
	for (long i = 0; i < THREADS; i++)
		pthread_create(&started[i], NULL, call_often, (void *)(i << 32));
	for (int i = 0; i < THREADS; i++)
		pthread_join(started[i], NULL);
}

static void sink_then_jump(long n)
{
	if (n % 10 == 0)
		longjmp(landing, 1);
	forwards(n - 1, sink_then_jump);
}

// The second call has the stack pointer of the first, which never returned.
static void catch_jump(long n)
{
	if (!setjmp(landing))
		forwards(10 * n + 5, sink_then_jump);
	forwards(-n, nothing);
}

static void jumps(void)
{
	for (long n = 1; n <= 20000; n++)
		forwards(n, catch_jump);
}

static void on_signal(int number)
{
	forwards(-number, nothing);
}

static void interrupt(long n)
{
	(void)n;
	raise(SIGUSR1);
}

static void signals(void)
{
	static char other_stack[STACK_BYTES];
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
	for (long n = 0; n < ROUNDS; n++)
		forwards(n, interrupt);
}

static void yield(long n)
{
	swapcontext(&coroutines[n % COROUTINES], &scheduler);
}

static void run_coroutine(int index)
{
	for (long round = 0; round < ROUNDS; round++)
		forwards(round * COROUTINES + index, yield);
}

static void create_coroutines(void)
{
	static char stacks[COROUTINES][STACK_BYTES];
	for (int i = 0; i < COROUTINES; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
		coroutines[i].uc_link = &scheduler;
		makecontext(&coroutines[i], (void (*)(void))run_coroutine, 1, i);
	}
}

static void *resume_each(void *unused)
{
	for (int i = 0; i < COROUTINES; i++)
		swapcontext(&scheduler, &coroutines[i]);
	return unused;
}

static void interleaved(void)
{
	create_coroutines();
	for (int round = 0; round <= ROUNDS; round++)
		resume_each(NULL);
}

static void *take_odd_rounds(void *turn)
{
	for (int round = 1; round <= ROUNDS; round += 2) {
		pthread_barrier_wait(turn);
		resume_each(NULL);
		pthread_barrier_wait(turn);
	}
	pthread_barrier_wait(turn);
	return NULL;
}

// Each call is entered on one thread and returns on the other.
static void migrating(void)
{
	pthread_barrier_t turn;
	pthread_t other;
	create_coroutines();
	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&other, NULL, take_odd_rounds, &turn);
	resume_each(NULL);
	for (int round = 1; round <= ROUNDS; round += 2) {
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		resume_each(NULL);
	}
	pthread_barrier_wait(&turn);
	pthread_join(other, NULL);
}

// Each call returns after the thread that entered it has ended.
static void orphaned(void)
{
	create_coroutines();
	for (int round = 0; round <= ROUNDS; round++) {
		pthread_t thread;
		pthread_create(&thread, NULL, resume_each, NULL);
		pthread_join(thread, NULL);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { MODE(recursion),   MODE(threads),
					     MODE(jumps),       MODE(signals),
					     MODE(interleaved), MODE(migrating),
					     MODE(orphaned),    { 0 } };
	if (argc < 2 || !run_named(modes, argv[1]))
		return 2;
	printf("%ld\n", returns);
	return 0;
}
