/* Four coroutines on one thread each yield inside target, so calls
   return in the order they were made, not in reverse. */
#include <stdio.h>
#include <ucontext.h>

static volatile int entries, returns, bad;
static ucontext_t scheduler, contexts[4];
static char stacks[4][1 << 17];

__attribute__((noipa)) long target(long id, long x)
{
	volatile long v = x;
	entries++;
	swapcontext(&contexts[id], &scheduler);
	returns++;
	return v * 10 + id;
}

/* Two different call sites, so a mixed-up return address shows. */
static void even(int id)
{
	for (int i = 0; i < 5; i++)
		bad += target(id, i) != i * 10 + id;
}
static void odd(int id)
{
	for (int i = 0; i < 5; i++)
		bad += target(id, -i) != -i * 10 + id;
}

int main(void)
{
	for (int id = 0; id < 4; id++) {
		getcontext(&contexts[id]);
		contexts[id].uc_stack = (stack_t){ .ss_sp = stacks[id], .ss_size = sizeof stacks[id] };
		contexts[id].uc_link = &scheduler;
		makecontext(&contexts[id], (void (*)(void))(id & 1 ? odd : even), 1, id);
	}
	for (volatile int turn = 0; turn < 24; turn++)
		swapcontext(&scheduler, &contexts[turn % 4]);
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad || returns != 20;
}
