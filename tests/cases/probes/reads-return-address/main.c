/* target reads its own return address to learn who called it, as loggers and allocators do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static volatile int entries;

__attribute__((noipa)) void *target(void)
{
	volatile long v = 1;
	entries += v;
	return __builtin_return_address(0);
}

int main(void)
{
	int bad = 0, returns = 0;
	for (; returns < 10; returns++) {
		Dl_info info;
		bad += !dladdr(target(), &info) || !info.dli_sname || strcmp(info.dli_sname, "main") != 0;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
