// Watches the cycle counter, and prints the time that interruptions took, in percent of the rest. Unlike
// elapsed time, that does not depend on how fast the CPU happens to be.
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

// In cycles. What is longer is another task's turn.
enum { SHORTEST = 2000, LONGEST = 250000, TOTAL = 500000000 };

int main(void)
{
	uint64_t running = 0, interrupted = 0;
	for (uint64_t last = __rdtsc(), now; running < TOTAL; last = now) {
		now = __rdtsc();
		if (now - last < SHORTEST)
			running += now - last;
		else if (now - last < LONGEST)
			interrupted += now - last;
	}
	printf("%.2f\n", 100.0 * (double)interrupted / (double)running);
	return 0;
}
