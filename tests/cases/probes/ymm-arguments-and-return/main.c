/* Arguments and result fill whole ymm registers (needs AVX); saving only the xmm
   halves, or one vzeroupper in a library routine, loses the upper lanes. */
#include <stdio.h>

typedef double lanes __attribute__((vector_size(32)));
static volatile int entries;

__attribute__((noipa)) lanes target(long x, lanes a, lanes b)
{
	volatile long v = x;
	entries += v == x;
	return a * b + a;
}

int main(void)
{
	int bad = 0, returns = 0;
	for (int i = 0; i < 10; i++, returns++) {
		lanes r = target(i, (lanes){ 1, 2, 3, 4 }, (lanes){ i, i, i, i });
		for (int lane = 0; lane < 4; lane++)
			bad += r[lane] != (lane + 1) * (i + 1);
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
