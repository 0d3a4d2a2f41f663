/* Eight arguments arrive in xmm0-xmm7 and the result leaves in both xmm0 and xmm1. */
#include <stdio.h>

struct pair {
	double low, high;
};
static volatile int entries;

__attribute__((noipa)) struct pair target(double a, double b, double c, double d, double e, double f,
					  double g, double h)
{
	volatile double v = a;
	entries++;
	return (struct pair){ v + 2 * b + 4 * c + 8 * d, e + 2 * f + 4 * g + 8 * h };
}

int main(void)
{
	int bad = 0, returns = 0;
	for (int i = 0; i < 10; i++, returns++) {
		struct pair p = target(i + 0.5, 1, 2, 3, 4, 5, 6, i + 0.25);
		bad += p.low != i + 34.5 || p.high != 8 * i + 40;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
