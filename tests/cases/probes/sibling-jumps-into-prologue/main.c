/* Another function jumps to target+3 and leaves through target's ret. Nothing inside
   target shows this, and those runs are neither entries nor returns of target. */
#include <stdio.h>

long target(long a, long b), sibling(long a, long b);

int main(void)
{
	int bad = 0, n = 0;
	for (long i = 0; i < 10; i++, n++) {
		bad += target(i, 5) != i + 105;
		bad += sibling(i, 5) != 2 * i + 105;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
