/* memcpy has two symbol versions, the default one an IFUNC, and in glibc
   mempcpy jumps into the first bytes of its implementation. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

int main(void)
{
	static char from[1000], to[1000];
	int bad = 0, n = 0;
	for (; n < 1000; n++) {
		from[n] = n % 100 + 1;
		bad += memcpy(to, from, n + 1) != to || to[n] != from[n];
		bad += mempcpy(to, from, n) != to + n;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
