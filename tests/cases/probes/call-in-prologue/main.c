/* A relative call starts at target+1, and the callee checks that its
   return address is still the one inside target. */
#include <stdio.h>

int target(int);
extern char after_call[];
static int entries, moved;

__attribute__((noipa)) int callee(int x)
{
	entries++;
	moved += __builtin_return_address(0) != (void *)after_call;
	return 2 * x;
}

int main(void)
{
	int bad = 0, returns = 0;
	for (int i = 0; i < 10; i++, returns++)
		bad += target(i) != 2 * i + 1;
	printf("bad=%d moved=%d\nentries=%d returns=%d\n", bad, moved, entries, returns);
	return bad || moved;
}
