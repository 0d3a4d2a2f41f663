/* A large struct arrives on the stack just above the return address, so the frame
   cannot be shifted, and the result leaves in both rax and rdx. */
#include <stdio.h>

struct big {
	long item[6];
};
struct pair {
	long low, high;
};
static volatile int entries;

__attribute__((noipa)) struct pair target(long x, struct big b)
{
	volatile long v = x;
	entries++;
	return (struct pair){ b.item[0] + v, b.item[5] - v };
}

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 10; i++, returns++) {
		struct pair p = target(i, (struct big){ { 10, 20, 30, 40, 50, 60 } });
		bad += p.low != 10 + i || p.high != 60 - i;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
