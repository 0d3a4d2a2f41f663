/* target and partner tail-call each other, so 200 live calls of target share
   one stack slot and all of them end with a single ret. */
#include <stdio.h>

static volatile int entries;
long partner(long left, long sum);

__attribute__((noipa)) long target(long left, long sum)
{
	volatile long v = left;
	entries++;
	return partner(v - 1, sum + left);
}

__attribute__((noipa)) long partner(long left, long sum)
{
	return left ? target(left, sum) : sum;
}

int main(void)
{
	int bad = 0, returns = 0;
	for (int i = 0; i < 3; i++, returns += 200)
		bad += target(200, i) != 20100 + i;
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
