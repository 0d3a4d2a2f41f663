// spinner THREADS [storm]: threads run through probed bytes and check every result, until the input ends. In
// a storm they also take signals, and start threads. Any order is answered once every thread has made
// progress.
#define _GNU_SOURCE
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "orders.h"

long target(long n), tail(long n), tiny(long n);
// Short instructions, so that threads stand all over the replaced bytes. No jump fits `tiny`.
__asm__(".text; .p2align 4; .globl target, tail, tiny\n"
	".type target, @function; target: .cfi_startproc\n"
	"push %rdi; .cfi_adjust_cfa_offset 8; pop %rax; .cfi_adjust_cfa_offset -8; nop; nop\n"
	"lea 1(%rax,%rax,2), %rax; nop; nop; nop; ret\n"
	".cfi_endproc; .size target, . - target; .p2align 4\n"
	".type tail, @function; tail: .cfi_startproc\n"
	"nop; nop; inc %rdi; nop; jmp target\n"
	".cfi_endproc; .size tail, . - tail\n"
	".macro wall name; .type \\name, @function; \\name: .cfi_startproc\n"
	".rept 50; inc %rax; .endr; ret; .cfi_endproc; .size \\name, . - \\name; .endm\n"
	"wall before\n"
	".type tiny, @function; tiny: .cfi_startproc; ret; .cfi_endproc; .size tiny, 1\n"
	"wall after\n");

enum { MOST_THREADS = 256 };

static struct {
	_Alignas(64) volatile long laps;
} progress[MOST_THREADS];
static bool is_storm;

static void lap(long n)
{
	CHECK(target(n) == 3 * n + 1 && tail(n) == 3 * n + 4);
}

static void on_signal(int number)
{
	lap(number);
}

static void *lap_once(void *n)
{
	lap((long)n);
	return NULL;
}

static void *spin(void *index)
{
	sigset_t mask;
	sigemptyset(&mask);
	if ((long)index % 2)
		sigaddset(&mask, SIGTRAP);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	for (long n = 0;; n++) {
		lap(n);
		if (n % 256)
			continue;
		tiny(n);
		progress[(long)index].laps++;
		if (is_storm && index == 0)
			pthread_join(start_thread(lap_once, n), NULL);
		// Otherwise each step of Stylet's would wait for all these threads' time slices.
		sched_yield();
	}
	return NULL;
}

static void start_storm(void)
{
	struct itimerspec often = { { 0, 200000 }, { 0, 200000 } };
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (int number = SIGUSR1; number <= SIGUSR2; number += SIGUSR2 - SIGUSR1) {
		timer_t timer;
		struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number };
		sigaction(number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
			  NULL);
		CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
		      timer_settime(timer, 0, &often, NULL) == 0);
		often.it_interval.tv_nsec += 1000;
	}
}

// In a child, or with the signal pending.
static void trap_while_blocked(bool in_child)
{
	int status;
	sigset_t trap;
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	pthread_sigmask(SIG_BLOCK, &trap, NULL);
	pid_t child = in_child ? fork() : raise(SIGTRAP);
	tiny(0);
	if (in_child && child == 0)
		_exit(0);
	CHECK(in_child ? waitpid(child, &status, 0) == child && status == 0
		       : sigwaitinfo(&trap, NULL) == SIGTRAP);
}

int main(int count, char **arguments)
{
	long threads = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
	CHECK(threads <= MOST_THREADS);
	is_storm = count > 2;
	if (is_storm)
		start_storm();
	for (long i = 0; i < threads; i++)
		start_thread(spin, i);
	SAY("ready");
	for (const char *order; (order = next_order());) {
		if (*order)
			trap_while_blocked(is(order, "fork"));
		long before[MOST_THREADS];
		for (long i = 0; i < threads; i++)
			before[i] = progress[i].laps;
		for (long i = 0; i < threads; i++)
			while (progress[i].laps <= before[i] + 1)
				usleep(200);
		SAY("alive");
	}
	_exit(0);
}
