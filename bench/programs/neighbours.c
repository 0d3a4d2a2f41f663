// Writes on both sides of state.watched, in short bursts. Prints the nanoseconds a write of the quickest.
#include <stdio.h>
#include <time.h>

enum { BURSTS = 5000, ROUNDS = 50000 };

_Alignas(64) volatile struct {
	long before, watched, after;
} state;

static long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(void)
{
	long least = __LONG_MAX__;
	for (int burst = 0; burst < BURSTS; burst++) {
		long start = now_ns();
		for (long i = 0; i < ROUNDS; i++) {
			state.before = i;
			state.after = i;
		}
		long taken = now_ns() - start;
		least = taken < least ? taken : least;
	}
	printf("%f\n", (double)least / (2 * ROUNDS));
	return 0;
}
