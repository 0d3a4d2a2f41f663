/* The library exports two versions of target at different addresses, and the
   program calls both: the old one 5 times and the default one 7 times. */
#include <stdio.h>

long target(long), old_target(long);
int plugin_entries(void);
__asm__(".symver old_target, target@V1");

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 12; i++, returns++)
		bad += i < 5 ? old_target(i) != i + 100 : target(i) != i + 200;
	printf("bad=%d\nentries=%d returns=%d\n", bad, plugin_entries(), returns);
	return bad != 0;
}
