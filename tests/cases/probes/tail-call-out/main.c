/* target has no ret: it leaves by a direct or an indirect tail call.
   The functions it jumps to are also called on their own. */
#include <stdio.h>

static volatile int entries;

__attribute__((noipa)) long plus(long x)
{
	return x + 100;
}
__attribute__((noipa)) long times(long x)
{
	return x * 100;
}
long (*volatile pointer)(long) = times;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v & 1 ? plus(x) : pointer(x);
}

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 10; i++, returns++)
		bad += target(i) != (i & 1 ? plus(i) : times(i));
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
