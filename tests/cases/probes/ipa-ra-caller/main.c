/* The compiler knows which registers target leaves alone, so its caller keeps values
   in caller-saved integer and vector registers across a call on an unaligned stack. */
#include <stdio.h>

static volatile int entries;
volatile long whole[8] = { 1, 2, 3, 4, 5, 6, 7, 8 };
volatile double real[8] = { 1, 2, 3, 4, 5, 6, 7, 8 };

static __attribute__((noinline, noclone)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v + 1;
}

__attribute__((noipa)) long caller(long x)
{
	long a = whole[0], b = whole[1], c = whole[2], d = whole[3];
	long e = whole[4], f = whole[5], g = whole[6], h = whole[7];
	double p = real[0], q = real[1], r = real[2], s = real[3];
	double t = real[4], u = real[5], v = real[6], w = real[7];
	long k = target(x);
	return (a ^ k) + (b ^ k) + (c ^ k) + (d ^ k) + (e ^ k) + (f ^ k) + (g ^ k) + (h ^ k) +
	       (long)(p * k + q * k + r * k + s * k + t * k + u * k + v * k + w * k);
}

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 10; i++, returns++) {
		long want = 36 * (i + 1);
		for (long j = 1; j <= 8; j++)
			want += j ^ (i + 1);
		bad += caller(i) != want;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
