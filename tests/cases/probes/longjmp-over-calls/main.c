/* longjmp discards three live calls of target and lands in an older one, which then returns;
   the abandoned stack slots are reused by the next round. */
#include <setjmp.h>
#include <stdio.h>

static volatile int entries, returns;
static jmp_buf landing;

__attribute__((noipa)) long target(long depth)
{
	volatile long v = depth, result = 0;
	entries++;
	if (v == 0)
		longjmp(landing, 1);
	if (v != 3)
		result = target(v - 1) + 1;
	else if (setjmp(landing))
		result = 30;
	else
		target(v - 1);
	returns++;
	return result;
}

int main(void)
{
	int bad = 0;
	for (int i = 0; i < 100; i++)
		bad += target(4) != 31;
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
