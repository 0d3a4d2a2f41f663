// faulter: threads fault and recover without a pause, as in a managed runtime, until the input ends. Any
// order is answered once each has made progress. "renew" first installs the handler again.
#include <poll.h>
#include <setjmp.h>
#include <signal.h>

#include "orders.h"

enum { FAULTERS = 2, THREADS = FAULTERS + 2, STACK_BYTES = 65536 };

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

static void linger(int number)
{
	(void)number;
	poll(NULL, 0, 1);
}

// Its handler is nearly always running, and returns.
static void *trap(void *index)
{
	signal(SIGTRAP, linger);
	for (;; laps[(long)index]++)
		__asm__ volatile("int3");
}

static void outer(int number)
{
	siglongjmp(recovery, number);
}

static void inner(int number)
{
	siglongjmp(recovery, -number);
}

static void expect_handler(int result)
{
	usleep(300);
	int got = sigsetjmp(recovery, true);
	if (!got)
		__asm__ volatile("ud2");
	CHECK(got == result);
}

// Saves the handler, puts in another, and restores the first.
static void *swap(void *index)
{
	signal(SIGILL, outer);
	for (struct sigaction saved;; laps[(long)index]++) {
		CHECK(sigaction(SIGILL, &(struct sigaction){ .sa_handler = inner }, &saved) == 0);
		expect_handler(-SIGILL);
		CHECK(sigaction(SIGILL, &saved, NULL) == 0);
		expect_handler(SIGILL);
	}
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = recover, .sa_flags = SA_SIGINFO | SA_ONSTACK }, former;
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
	for (long i = 0; i < THREADS; i++)
		start_thread(i < FAULTERS ? fault : i == FAULTERS ? trap : swap, i);
	SAY("ready");
	for (const char *order; (order = next_order()); SAY("ok")) {
		if (is(order, "renew"))
			CHECK(sigaction(SIGSEGV, &action, &former) == 0 && former.sa_sigaction == recover);
		for (int i = 0; i < THREADS; i++)
			for (long seen = laps[i]; laps[i] == seen;)
				usleep(1000);
	}
}
