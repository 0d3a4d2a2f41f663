/* Between calls the program rewrites a constant in target's body and resets the
   page's protection, so any copy of the function goes stale. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

int target(int);
extern char *const constant;

int main(void)
{
	void *page = (void *)((uintptr_t)constant & ~4095UL);
	int bad = 0, n = 0;
	for (; n < 10; n++) {
		int value = 1000 * n;
		if (mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC))
			return 2;
		memcpy(constant, &value, sizeof value);
		mprotect(page, 4096, PROT_READ | PROT_EXEC);
		bad += target(n) != 1001 * n + 6;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
