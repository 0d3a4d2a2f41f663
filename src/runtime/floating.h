// Reads and writes doubles, given as their bits. The agent may not touch the floating-point registers, so
// this is all in integers; the digits are exact.
#pragma once

#include "runtime/format.h"
#include "runtime/sink.h"

enum {
	FRACTION_BITS = 52,
	EXPONENT_ALL_ONES = 0x7ff,
	LEAST_EXPONENT = -1074, // of the lowest bit
};

#define HIDDEN_BIT (UINT64_C(1) << FRACTION_BITS)
#define INFINITE_BITS ((uint64_t)EXPONENT_ALL_ONES << FRACTION_BITS)

// mantissa * 2^exponent
struct binary {
	uint64_t mantissa;
	int exponent;
};

static inline struct binary magnitude_of(uint64_t bits)
{
	int biased = (int)(bits >> FRACTION_BITS & EXPONENT_ALL_ONES);
	uint64_t fraction = bits & (HIDDEN_BIT - 1);
	return biased ? (struct binary){ fraction | HIDDEN_BIT, biased - 1 + LEAST_EXPONENT }
		      : (struct binary){ fraction, LEAST_EXPONENT };
}

// Its bits.
uint64_t nearest_double(struct binary binary);

// %e, %f or %g, as C has them; except that %g without a precision is the next.
void sink_floating(struct sink *sink, const struct conversion *conversion, uint64_t bits);
// With the fewest digits that stand for this double, or this float, and no other.
void sink_shortest(struct sink *sink, uint64_t bits, bool is_float);
