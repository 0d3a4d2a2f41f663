/* target's first instruction has a RIP-relative operand followed by an immediate,
   so the displacement is not the last four bytes; its flags are used next. */
#include <stdio.h>

int level;
int target(void);

int main(void)
{
	int hits = 0, n = 0;
	for (; n < 10; n++) {
		level = 0x12340 + n;
		hits += target() << n;
	}
	printf("hits=%d\nentries=%d returns=%d\n", hits, n, n);
	return hits != 1 << 5;
}
