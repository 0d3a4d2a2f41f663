/* target's loop head is its first instruction, which runs 55 times in only 10 calls. */
#include <stdio.h>

long target(long left, long sum);

int main(void)
{
	int bad = 0, n = 0;
	for (long i = 1; i <= 10; i++, n++)
		bad += target(i, 0) != i * (i + 1) / 2;
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
