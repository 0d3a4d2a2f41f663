// faulter: threads fault and recover without a pause, as in a managed runtime, until the input ends. Any
// order is answered once each has made progress. "renew" first installs the handler again.
#include <setjmp.h>
#include <signal.h>

#include "orders.h"

enum { THREADS = 3, STACK_BYTES = 65536 };

static char *volatile nowhere = (char *)8;
static __thread sigjmp_buf recovery;
static __thread char stack[STACK_BYTES];
static volatile long laps[THREADS];

OPAQUE void target(void)
{
	*nowhere = 0;
}

static void recover(int number, siginfo_t *info, void *context)
{
	sigset_t mask;
	(void)context;
	CHECK(info->si_addr == nowhere && (size_t)((char *)&mask - stack) < sizeof(stack));
	CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, number));
	siglongjmp(recovery, 1);
}

static void *fault(void *index)
{
	CHECK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL) == 0);
	for (;; laps[(long)index]++)
		if (!sigsetjmp(recovery, true))
			target();
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = recover, .sa_flags = SA_SIGINFO | SA_ONSTACK }, former;
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
	for (long i = 0; i < THREADS; i++)
		start_thread(fault, i);
	SAY("ready");
	for (const char *order; (order = next_order()); SAY("ok")) {
		if (is(order, "renew"))
			CHECK(sigaction(SIGSEGV, &action, &former) == 0 && former.sa_sigaction == recover);
		for (int i = 0; i < THREADS; i++)
			for (long seen = laps[i]; laps[i] == seen;)
				usleep(1000);
	}
}
