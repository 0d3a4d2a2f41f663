// The tests name lines of this file by the comments on them.
#include <stdlib.h>

#include "shapes.h"

#define KEPT __attribute__((noinline))

int exported = -12;
static volatile int twice_named = 1;
__thread long per_thread[2] = { 5, 6 };
struct shape the_shape = {
	.flag = 1, .small = -3, .wide = 0x123456789, .inner = 7, .grid[1][2] = 9, .mood = SAD
};
int (*the_handler)(const char *const *, ...);
struct hidden *the_hidden;
static volatile long sink;

KEPT long narrow(signed char c, unsigned short u, _Bool yes)
{
	return c + u + yes;
}

KEPT long changed_at_once(long n)
{
	n += 3;
	sink = n;
	return sink;
}

KEPT __attribute__((ms_abi)) long other_convention(long a, double x, long b, long c, long e)
{
	keep(&b);
	return a + (long)x + b + c + e;
}

KEPT long realigned(struct pair pair, long a, long b, long c, long d, long on_stack)
{
	_Alignas(64) char aligned[64];
	keep(aligned);
	keep(&pair);
	return a + b + c + d + on_stack;
}

KEPT struct pair make_pair(long low)
{
	return (struct pair){ low, -low };
}

KEPT struct large make_large(long last)
{
	return (struct large){ { 1, 2, last } };
}

static inline __attribute__((always_inline)) void inlined(long given)
{
	sink = given;
	keep(NULL);
}

KEPT long steps(long start) // steps
{
	long total = start + twice_named;
	inlined(total);
	for (int i = 0; i < 3; i++) {
		long start = total + 100;
		keep(&start);
		// no code
		sink = start; // inner
	}
	inlined(start);
	return total; // last
}

static KEPT long result_ignored(long n)
{
	sink = n;
	return sink + 1;
}

long drive(void)
{
	result_ignored(sink);
	long sum = narrow(-5, 65000, 1) + changed_at_once(40) + other_convention(1, 2.0, -3, 4, 5);
	sum += realigned((struct pair){ 8, 9 }, 1, 2, 3, 4, -77) + make_pair(6).high +
	       make_large(33).words[2];
	marked(21);
	return sum + steps(10) + per_thread[1] + (getenv("NOTHING") != NULL);
}
