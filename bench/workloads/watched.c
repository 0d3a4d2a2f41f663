/* Loops N times writing two neighbours of state.watched on its page, and state.watched every K-th time:
 * watched N [K]. */
#include <stdio.h>
#include <stdlib.h>

struct state {
	long before;
	long watched;
	long after;
};

_Alignas(4096) volatile struct state state;

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? atol(argv[1]) : 1000000;
	long period = argc > 2 ? atol(argv[2]) : 1;
	long left = period;
	long writes = 0;

	if (rounds < 0 || period < 1) {
		fprintf(stderr, "usage: %s [rounds] [period]\n", argv[0]);
		return 2;
	}
	for (long i = 0; i < rounds; i++) {
		state.before = i;
		if (--left == 0) {
			state.watched = ++writes;
			left = period;
		}
		state.after = i * 3;
	}
	printf("before=%ld watched=%ld after=%ld\n", state.before, state.watched, state.after);
	return 0;
}
