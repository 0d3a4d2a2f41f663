// floors NAME: prints, in nanoseconds, what a bare mechanism costs with no Stylet. No probe that is built on
// it can cost less. Each figure is from the quickest of many short bursts, less that of a plain call.
#define _GNU_SOURCE
#include <err.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS = 300, CALLS = 10000, WRITES = 50 };

void plain(void), jumping(void), calling_back(void);

// The body is that of hot() in hot_call.c.
__asm__(".macro body\n mov %rdi, %rax\n shl $5, %rax\n sub %rdi, %rax\n add %rsi, %rax\n"
	" mov %rax, %rdx\n shr $7, %rdx\n xor %rdx, %rax\n ret\n.endm\n"
	".pushsection .text\n"
	".p2align 6\nplain: body\n"
	".p2align 6\njumping: jmp 1f\n2: body\n"
	".p2align 6\n1: jmp 2b\n"
	".p2align 6\ncalling_back: jmp 1f\n2: body\n"
	".p2align 6\n1:\n"
	".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n push %\\r\n.endr\n"
	" call 3f\n"
	".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n pop %\\r\n.endr\n"
	" jmp 2b\n"
	".p2align 6\n3: ret\n"
	".popsection");

static volatile long watched;

static void write_watched(void)
{
	watched = 1;
}

static void ignore(int number)
{
	(void)number;
}

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

// In line, so that the calls are direct.
static inline __attribute__((always_inline)) double call_ns(void (*function)(void), int calls)
{
	double least = 1e18;
	for (int burst = 0; burst < BURSTS; burst++) {
		double start = now_ns();
		for (int i = 0; i < calls; i++)
			function();
		double taken = now_ns() - start;
		least = taken < least ? taken : least;
	}
	return least / calls;
}

static double watch_ns(void)
{
	struct perf_event_attr watch = { .size = sizeof(watch),
					 .type = PERF_TYPE_BREAKPOINT,
					 .sample_period = 1,
					 .bp_type = HW_BREAKPOINT_W,
					 .bp_addr = (unsigned long)&watched,
					 .bp_len = sizeof(watched),
					 .exclude_kernel = 1,
					 .exclude_hv = 1,
					 .sigtrap = 1,
					 .remove_on_exec = 1 };
	signal(SIGTRAP, ignore);
	if (syscall(SYS_perf_event_open, &watch, 0, -1, -1, 0) < 0)
		err(1, "perf_event_open");
	return call_ns(write_watched, WRITES);
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";
	if (strcmp(name, "jump") == 0)
		printf("%f\n", call_ns(jumping, CALLS) - call_ns(plain, CALLS));
	else if (strcmp(name, "callback") == 0)
		printf("%f\n", call_ns(calling_back, CALLS) - call_ns(plain, CALLS));
	else if (strcmp(name, "watch") == 0)
		printf("%f\n", watch_ns());
	else
		errx(2, "usage: floors jump|callback|watch");
	return 0;
}
