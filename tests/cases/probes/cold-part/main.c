/* The compiler moves target's rare path to target.cold, outside the symbol's range.
   Going there is neither a tail call nor a new entry. */
#include <stdio.h>

static volatile int entries, rare;

__attribute__((cold, noipa)) long complain(long x)
{
	rare++;
	return -x;
}

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	if (v % 4 == 3)
		return complain(v) * 7 + complain(1);
	return v + 1;
}

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 12; i++, returns++)
		bad += target(i) != (i % 4 == 3 ? -7 * i - 1 : i + 1);
	printf("bad=%d rare=%d\nentries=%d returns=%d\n", bad, rare, entries, returns);
	return bad || rare != 6;
}
