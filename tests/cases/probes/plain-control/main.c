/* Nothing is hard here: a control that any working probe must pass. */
#include <stdio.h>

static volatile int entries;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v * 3 + 1;
}

int main(void)
{
	long sum = 0;
	int returns = 0;
	for (int i = 0; i < 10; i++, returns++)
		sum += target(i);
	printf("sum=%ld\nentries=%d returns=%d\n", sum, entries, returns);
	return sum != 145;
}
