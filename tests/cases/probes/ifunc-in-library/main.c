/* target is an IFUNC: its symbol's address is the resolver, and the code that runs has another name. */
#include <stdio.h>

long target(long);
int plugin_entries(void);

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 10; i++, returns++)
		bad += target(i) != 2 * i;
	printf("bad=%d\nentries=%d returns=%d\n", bad, plugin_entries(), returns);
	return bad != 0;
}
