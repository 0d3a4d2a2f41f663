// timeless RESTRICTION...: gives up ways of telling the time. Then each call of target() says "ready" and
// waits for a line.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>

#include "filters.h"

static sigjmp_buf back;

OPAQUE bool target(void)
{
	char byte;
	CHECK(write(1, "ready\n", 6) == 6);
	return read(0, &byte, 1) == 1;
}

static void on_fault(int number)
{
	siglongjmp(back, number);
}

static bool counter_faults(void)
{
	signal(SIGSEGV, on_fault);
	return sigsetjmp(back, 1) || !__builtin_ia32_rdtsc();
}

static void forbid(int number)
{
	filter(&number, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

int main(int count, char **arguments)
{
	bool has_counter = true, is_strict = false;
	for (int i = 1; i < count; i++) {
		if (is(arguments[i], "rdtsc"))
			CHECK(!(has_counter = prctl(PR_SET_TSC, PR_TSC_SIGSEGV)));
		else if (is(arguments[i], "prctl"))
			forbid(SYS_prctl);
		else if (is(arguments[i], "clock_gettime"))
			forbid(SYS_clock_gettime);
		else
			CHECK((is_strict = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0));
	}
	while (target())
		CHECK(is_strict || counter_faults() != has_counter);
	if (is_strict)
		syscall(SYS_exit, 0);
}
