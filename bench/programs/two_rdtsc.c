// two_rdtsc N: reads the time-stamp counter twice, N times. No timed call can cost less.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	unsigned long long total = 0;
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
		unsigned long long start = __builtin_ia32_rdtsc();
		total += __builtin_ia32_rdtsc() - start;
	}
	printf("%llu\n", total);
	return 0;
}
