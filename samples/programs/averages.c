// Prints the average of the numbers on each line. It has a bug: an empty line kills it. See ../live_fix.c.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) long average(long sum, long count)
{
	return sum / count; // NOLINT(clang-analyzer-core.DivideZero)
}

int main(void)
{
	for (char line[256]; fgets(line, sizeof(line), stdin);) {
		long sum = 0, count = 0;
		for (char *at = line, *end;; at = end, count++) {
			sum += strtol(at, &end, 10);
			if (end == at)
				break;
		}
		printf("%ld\n", average(sum, count));
		fflush(stdout);
	}
	return 0;
}
