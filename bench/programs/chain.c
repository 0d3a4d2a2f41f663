// Calls a function as cheap as hot_call's, whose argument leads through two pointers.
#include <stdio.h>
#include <stdlib.h>

struct inner {
	long before, b;
};

struct outer {
	long before;
	struct inner *a;
};

__attribute__((noipa)) long hot(struct outer *p, long x)
{
	(void)p;
	return x * 3 + 1;
}

int main(int count, char **arguments)
{
	struct inner inner = { 0, 1 };
	struct outer outer = { 0, &inner };
	long calls = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
	unsigned long sum = 0;
	for (long i = 0; i < calls; i++)
		sum += (unsigned long)hot(&outer, i);
	printf("%lu\n", sum);
	return 0;
}
