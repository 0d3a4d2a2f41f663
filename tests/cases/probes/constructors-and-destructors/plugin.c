/* Records the order of the calls and checks it in the very last one. */
#include <stdio.h>
#include <unistd.h>

static volatile long entries, order;

__attribute__((noipa)) long target(long stage)
{
	volatile long v = stage;
	entries++;
	return order = order * 10 + v;
}

__attribute__((constructor)) static void start(void)
{
	target(2);
}

__attribute__((destructor)) static void finish(void)
{
	target(7);
	dprintf(1, "order=%ld\nentries=%ld returns=%ld\n", order, entries, entries);
	if (order != 1234567)
		_exit(1);
}
