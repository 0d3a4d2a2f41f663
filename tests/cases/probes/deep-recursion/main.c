/* 50000 calls of target are live at once, more than a fixed-size table of return addresses holds. */
#include <stdio.h>

static volatile int entries, returns;

__attribute__((noipa)) long target(long depth)
{
	volatile long v = depth;
	entries++;
	long below = depth > 1 ? target(depth - 1) : 0;
	returns++;
	return below + v;
}

int main(void)
{
	long sum = target(50000);
	printf("sum=%ld\nentries=%d returns=%d\n", sum, entries, returns);
	return sum != 1250025000L;
}
