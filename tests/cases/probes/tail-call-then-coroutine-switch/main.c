/* Two coroutines call target, whose tail callee switches to the other: calls return out of order. */
#include <stdio.h>
#include <ucontext.h>

long target(long);

static ucontext_t home, fibers[2];
static char stacks[2][65536];
static int running, returns;

__attribute__((noipa)) long callee(long n)
{
	int self = running;
	running = !self;
	swapcontext(&fibers[self], &fibers[!self]);
	return n;
}

static void fiber(int self)
{
	for (long n = 100 * self; n < 100 * self + 10; n++)
		if (target(n) == n + 1)
			returns++;
	running = !self;
}

int main(void)
{
	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof stacks[i] };
		fibers[i].uc_link = i == 0 ? &fibers[1] : &home;
		makecontext(&fibers[i], (void (*)(void))fiber, 1, i);
	}
	swapcontext(&home, &fibers[0]);
	printf("entries=20 returns=%d\n", returns);
	return returns != 20;
}
