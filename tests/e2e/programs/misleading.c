// Types that compilers pass in other ways than their debug information suggests.
#include "opaque.h"

struct gap_after {
	float f;
	int : 8;
};
struct gap_before {
	int : 8;
	float f;
};
struct gap_within {
	float f;
	struct {
		int : 32;
	} nothing;
	double d;
};
struct padded {
	float f;
	double d;
};
struct flexible {
	long n;
	int rest[];
};
union overlaid {
	long double wide;
	unsigned long words[2];
};

#define RETURNING(type, ...)                         \
	OPAQUE struct type type(int n)               \
	{                                            \
		return (struct type){ __VA_ARGS__ }; \
	}

RETURNING(gap_after, .f = (float)n)
RETURNING(gap_before, .f = (float)n)
RETURNING(gap_within, .f = (float)n, .d = 2)
RETURNING(padded, .f = (float)n, .d = 2)
RETURNING(flexible, .n = n)

OPAQUE long after_overlaid(int first, union overlaid both, long n)
{
	return first + (long)both.words[0] + n;
}

int main(void)
{
	float sum = gap_after(1).f;
	sum += gap_before(2).f;
	sum += gap_within(3).f;
	sum += padded(4).f;
	sum += (float)flexible(5).n;
	return sum + (float)after_overlaid(1, (union overlaid){ .words = { 6, 7 } }, 8) != 30;
}
