// Reaches target(N) in many ways; N says which. With an argument it instead calls it under a storm of
// signals, whose handler resumes the program with the registers that it is shown, as a scheduler of green
// threads does.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>

#define KEPT __attribute__((noipa))

volatile long sink;
static jmp_buf escape;

KEPT long target(long way, long b, long c, long fourth)
{
	sink = way;
	return way + b + c + fourth;
}

#define REACH(way) (sink = target(way, 0, 0, 0))

KEPT void left(long way)
{
	REACH(way);
}

KEPT void right(long way)
{
	REACH(way);
}

KEPT long by_tail_call(long way)
{
	return target(way, 0, 0, 0);
}

KEPT void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		left(5);
	sink = 0;
}

static int compare(const void *a, const void *b)
{
	REACH(6);
	return *(const char *)a - *(const char *)b;
}

__attribute__((cold, noipa)) void rarely(void)
{
	sink = 0;
}

static inline __attribute__((always_inline)) void inlined(void)
{
	sink = 1;
}

static inline __attribute__((always_inline)) void folded(void)
{
	right(4);
}

KEPT void outer(void)
{
	folded();
	descend(1000);
	qsort((char[]){ 2, 1 }, 2, 1, compare);
	inlined();
	if (sink == 1) {
		rarely();
		REACH(7);
		rarely();
	}
	longjmp(escape, 1);
}

KEPT void *run(void *unused)
{
	left(1);
	right(2);
	sink = by_tail_call(3);
	inlined();
	if (!setjmp(escape))
		outer();
	right(8);
	return unused;
}

// Goes round by other code, so that Stylet cannot resume where the signal really came.
static void reschedule(int number, siginfo_t *info, void *context)
{
	extern const char resume[];
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	(void)number, (void)info;
	if (registers[REG_RIP] != (greg_t)target)
		return;
	registers[REG_RIP] = (greg_t)resume;
}

__asm__(".text; resume: jmp target");

int main(int argc, char **argv)
{
	(void)argv;
	for (int i = 0; argc == 1 && i < 3; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, run, NULL);
		pthread_join(thread, NULL);
	}
	if (argc == 1)
		return 0;
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = reschedule, .sa_flags = SA_SIGINFO }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	long sum = 0;
	for (long i = 0; i < 30000000; i++)
		sum += target(1, 2, 3, i);
	printf("%ld\n", sum);
}
