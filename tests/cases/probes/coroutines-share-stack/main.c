/* Two coroutines take turns on one stack that is copied out and back, so two live
   calls of target from different callers have the same stack address. */
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

static volatile int entries, returns, sums[2];
static ucontext_t scheduler, contexts[2];
static char stack[1 << 17], saved[2][sizeof stack];

__attribute__((noipa)) long target(long id, long x)
{
	volatile long v = x;
	entries++;
	swapcontext(&contexts[id], &scheduler);
	returns++;
	return v;
}

static void first(void)
{
	for (int i = 1; i <= 5; i++)
		sums[0] += target(0, i);
}
static void second(void)
{
	for (int i = 1; i <= 5; i++)
		sums[1] += 100 * target(1, i);
}

int main(void)
{
	for (volatile int id = 0; id < 2; id++) {
		getcontext(&contexts[id]);
		contexts[id].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
		contexts[id].uc_link = &scheduler;
		makecontext(&contexts[id], id ? second : first, 0);
		memcpy(saved[id], stack, sizeof stack);
	}
	for (volatile int turn = 0; turn < 12; turn++) {
		memcpy(stack, saved[turn % 2], sizeof stack);
		swapcontext(&scheduler, &contexts[turn % 2]);
		memcpy(saved[turn % 2], stack, sizeof stack);
	}
	printf("sums=%d,%d\nentries=%d returns=%d\n", sums[0], sums[1], entries, returns);
	return sums[0] != 15 || sums[1] != 1500;
}
