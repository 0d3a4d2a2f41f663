/* No symbol is called just "target": the compiler leaves only specialised copies
   (.constprop, .isra) with changed parameters. A call of any copy is a call of target. */
#include <stdio.h>

struct box {
	long unused[4], value;
};
static volatile int entries;

static __attribute__((noinline)) long target(const struct box *b, int mode)
{
	volatile long v = b->value;
	entries++;
	return mode == 1 ? v * 3 : mode == 2 ? v + 1000 : v / mode;
}

__attribute__((noipa)) long first(const struct box *b)
{
	return target(b, 1) + 1;
}
__attribute__((noipa)) long second(const struct box *b)
{
	return target(b, 2) + 1;
}

int main(void)
{
	int bad = 0, returns = 0;
	for (long i = 0; i < 10; i++, returns += 2) {
		struct box b = { .value = i };
		bad += first(&b) != 3 * i + 1;
		bad += second(&b) != i + 1001;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
