// Watches the cycle counter, and prints the time that interruptions took, in percent of the rest. Unlike
// elapsed time, that does not depend on how fast the CPU happens to be. With an argument, it has the kernel
// signal it after each millisecond, as a profile does.
#include <err.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

// In cycles. What is longer is another task's turn.
enum { SHORTEST = 2000, LONGEST = 250000, TOTAL = 500000000 };

static void ignore(int number)
{
	(void)number;
}

static void sample_self(void)
{
	struct perf_event_attr clock = { .size = sizeof(clock),
					 .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_TASK_CLOCK,
					 .sample_period = 1000000,
					 .exclude_kernel = 1,
					 .exclude_hv = 1,
					 .sigtrap = 1,
					 .remove_on_exec = 1 };
	signal(SIGTRAP, ignore);
	if (syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0) < 0)
		err(1, "perf_event_open");
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		sample_self();
	uint64_t running = 0, interrupted = 0;
	for (uint64_t last = __rdtsc(), now; running < TOTAL; last = now) {
		now = __rdtsc();
		if (now - last < SHORTEST)
			running += now - last;
		else if (now - last < LONGEST)
			interrupted += now - last;
	}
	printf("%.2f\n", 100.0 * (double)interrupted / (double)running);
	return 0;
}
