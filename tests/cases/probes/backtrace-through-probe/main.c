/* backtrace() runs below a live call of target and must list exactly the real callers, in order. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

static volatile int entries;

__attribute__((noipa)) int inner(void)
{
	static const char *const want[] = { "inner", "target", "outer", "main" };
	void *frames[16];
	int count = backtrace(frames, 16), bad = 0;
	for (int i = 0; i < 4; i++) {
		Dl_info info;
		const char *name =
			i < count && dladdr(frames[i], &info) && info.dli_sname ? info.dli_sname : "?";
		printf("%s%c", name, i == 3 ? '\n' : ' ');
		bad += strcmp(name, want[i]) != 0;
	}
	return bad;
}

__attribute__((noipa)) int target(long x)
{
	volatile long v = x;
	entries++;
	return inner() + (v != x);
}

__attribute__((noipa)) int outer(long x)
{
	return target(x);
}

int main(void)
{
	int bad = 0, returns = 0;
	for (; returns < 3; returns++)
		bad += outer(returns);
	printf("entries=%d returns=%d\n", entries, returns);
	return bad != 0;
}
