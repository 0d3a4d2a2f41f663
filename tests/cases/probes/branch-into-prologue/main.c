/* A loop in target branches back to its third byte, inside what a five-byte jump replaces. */
#include <stdio.h>

int target(int);

int main(void)
{
	int bad = 0, n = 0;
	for (int i = 1; i <= 10; i++, n++)
		bad += target(i) != i * (i + 1) / 2;
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
