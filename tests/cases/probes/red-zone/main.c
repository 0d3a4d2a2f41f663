/* From its first instruction target keeps data just below the stack pointer, across a
   RIP-relative load and an indirect jump; any push by inserted code destroys it. */
#include <stdio.h>

int bias = 1000;
int target(int);

int main(void)
{
	int bad = 0, n = 0;
	for (int i = 0; i < 10; i++, n++)
		bad += target(i) != 2 * i + 2000;
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
