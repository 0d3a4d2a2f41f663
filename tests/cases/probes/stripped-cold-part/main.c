/* Stripped, target's cold part is just another unwind entry. It starts inside target's frame,
   so taking it for a function corrupts a live value. Every function is probed. */
#include <stdio.h>

static int rare;

__attribute__((cold, noipa)) static void note(volatile long *kept)
{
	rare += kept[0] == kept[3];
}

__attribute__((noipa)) long target(long n)
{
	volatile long kept[4] = { n, n, n, n };
	if (n % 4 == 0) {
		note(kept);
		note(kept);
	}
	return kept[0] + kept[1] + kept[2] + kept[3];
}

int main(void)
{
	int returns = 0;
	for (long n = 0; n < 12; n++)
		returns += target(n) == 4 * n;
	printf("rare=%d\nentries=12 returns=%d\n", rare, returns);
	return rare != 6 || returns != 12;
}
