// calls [N [STATUS]]: calls `target` for 0 to N - 1, and each other function once.
#include <stdio.h>
#include <stdlib.h>

#include "opaque.h"

static volatile long stored;

struct record {
	long wide;
	int narrow;
	const char *text;
};

OPAQUE long target(long n)
{
	return 3 * n + 1;
}

OPAQUE long many(long a, int b, unsigned c, long d, long e, long f, long g, long h)
{
	return a + b + c + d + e + f + g + h;
}

OPAQUE long takes_record(const struct record *record, const char *text)
{
	return record->wide + *text;
}

OPAQUE void stores(volatile long *place)
{
	*place = 77;
}

__attribute__((constructor)) OPAQUE void construct(void)
{
	stored = 11;
}

int main(int argc, char **argv)
{
	static const struct record record = { -5000000000, -7, "inner" };
	long calls = argc > 1 ? atol(argv[1]) : 10, sum = 0;
	for (long n = 0; n < calls; n++)
		sum += target(n);
	many(-1, -2, 4000000000U, 4, 5, 6, 7, 8);
	takes_record(&record, "outer");
	stores(&stored);
	printf("sum=%ld\n", sum);
	return argc > 2 ? atoi(argv[2]) : 0;
}
