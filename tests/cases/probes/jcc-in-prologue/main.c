/* A conditional branch with an 8-bit offset lies in target's first five bytes; both ways are taken. */
#include <stdio.h>

int target(int);

int main(void)
{
	int bad = 0, n = 0;
	for (int i = -5; i < 5; i++, n++)
		bad += target(i) != (i < 0 ? -i : i + 100);
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
