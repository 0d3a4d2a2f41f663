// Arithmetic on doubles, in integers, rounded to nearest as the CPU would.
#include "runtime/calls.h"
#include "runtime/floating.h"
#include "runtime/untrusted.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define NOT_A_NUMBER (INFINITE_BITS | HIDDEN_BIT / 2)

// With the mantissa's top bit at 61, which leaves room for a carry. The number is not zero.
static struct binary normalised(uint64_t bits)
{
	struct binary binary = magnitude_of(bits);
	int shift = __builtin_clzll(binary.mantissa) - 2;
	return (struct binary){ binary.mantissa << shift, binary.exponent - shift };
}

// Here and below, the lowest bit records that something was lost, which is all that rounding needs.
static uint64_t add(uint64_t a, uint64_t b)
{
	if ((a & ~SIGN_BIT) < (b & ~SIGN_BIT))
		return add(b, a);
	bool subtracts = (a ^ b) & SIGN_BIT;
	if ((a & ~SIGN_BIT) == INFINITE_BITS)
		return subtracts && (b & ~SIGN_BIT) == INFINITE_BITS ? NOT_A_NUMBER : a;
	if ((a ^ b) == SIGN_BIT)
		return 0;
	if (!(b & ~SIGN_BIT))
		return a;
	struct binary large = normalised(a), small = normalised(b);
	int distance = large.exponent - small.exponent < 63 ? large.exponent - small.exponent : 63;
	uint64_t aligned = small.mantissa >> distance;
	aligned |= aligned << distance != small.mantissa;
	large.mantissa = subtracts ? large.mantissa - aligned : large.mantissa + aligned;
	return (a & SIGN_BIT) | nearest_double(large);
}

// The next four take magnitudes.

static uint64_t multiply(uint64_t a, uint64_t b)
{
	if (a == INFINITE_BITS || b == INFINITE_BITS)
		return a && b ? INFINITE_BITS : NOT_A_NUMBER;
	if (!a || !b)
		return 0;
	struct binary x = normalised(a), y = normalised(b);
	unsigned __int128 product = (unsigned __int128)x.mantissa * y.mantissa;
	return nearest_double((struct binary){ (uint64_t)(product >> 64) | ((uint64_t)product != 0),
					       x.exponent + y.exponent + 64 });
}

// Long division, for so many binary places. Leaves twice the remainder in `rest`.
static uint64_t quotient_of(uint64_t *rest, uint64_t divisor, int places)
{
	uint64_t quotient = 0;
	for (int i = 0; i <= places; i++) {
		bool fits = *rest >= divisor;
		quotient = 2 * quotient + fits;
		*rest = 2 * (fits ? *rest - divisor : *rest);
	}
	return quotient;
}

static uint64_t divide(uint64_t a, uint64_t b)
{
	if (a == INFINITE_BITS || !b)
		return a == b ? NOT_A_NUMBER : INFINITE_BITS;
	if (!a || b == INFINITE_BITS)
		return 0;
	struct binary x = normalised(a), y = normalised(b);
	uint64_t quotient = quotient_of(&x.mantissa, y.mantissa, 60);
	return nearest_double((struct binary){ quotient | (x.mantissa != 0), x.exponent - y.exponent - 60 });
}

// As C's remainder(), so the result may be negative.
static uint64_t remainder_of(uint64_t a, uint64_t b)
{
	if (a == INFINITE_BITS || !b)
		return NOT_A_NUMBER;
	if (!a || b == INFINITE_BITS)
		return a;
	struct binary x = normalised(a), y = normalised(b);
	if (x.exponent < y.exponent - 1)
		return a;
	bool is_odd = quotient_of(&x.mantissa, y.mantissa, x.exponent - y.exponent) % 2;
	bool rounds_up = x.mantissa > y.mantissa || (x.mantissa == y.mantissa && is_odd);
	return (rounds_up ? SIGN_BIT : 0) |
	       nearest_double((struct binary){ rounds_up ? 2 * y.mantissa - x.mantissa : x.mantissa,
					       y.exponent - 1 });
}

static uint64_t square_root(uint64_t a)
{
	if (!a || a == INFINITE_BITS)
		return a;
	struct binary x = normalised(a);
	int shift = 60 + (x.exponent & 1);
	unsigned __int128 square = (unsigned __int128)x.mantissa << shift;
	uint64_t root = 0;
	for (uint64_t bit = UINT64_C(1) << 61; bit; bit /= 2)
		if ((unsigned __int128)(root | bit) * (root | bit) <= square)
			root |= bit;
	return nearest_double((struct binary){ root | ((unsigned __int128)root * root != square),
					       (x.exponent - shift) / 2 });
}

static uint64_t calculate(uint64_t a, uint64_t b, enum floating_operation operation)
{
	uint64_t x = a & ~SIGN_BIT, y = b & ~SIGN_BIT, sign = (a ^ b) & SIGN_BIT;
	if (operation == FLOATING_FROM_INTEGER)
		return (a & SIGN_BIT) | nearest_double((struct binary){ a & SIGN_BIT ? -a : a, 0 });
	if (x > INFINITE_BITS || y > INFINITE_BITS)
		return NOT_A_NUMBER;
	switch (operation) {
	case FLOATING_ADD:
		return add(a, b);
	case FLOATING_SUBTRACT:
		return add(a, b ^ SIGN_BIT);
	case FLOATING_MULTIPLY:
		return sign | multiply(x, y);
	case FLOATING_DIVIDE:
		return sign | divide(x, y);
	case FLOATING_REMAINDER:
		return (a & SIGN_BIT) ^ remainder_of(x, y);
	default:
		return a > SIGN_BIT ? NOT_A_NUMBER : (a & SIGN_BIT) | square_root(x);
	}
}

int64_t runtime_floating(UNUSED struct script_context *context, uint64_t a, uint64_t b, int64_t operation)
{
	uint64_t result = calculate(a, b, (enum floating_operation)operation);
	return (int64_t)((result & ~SIGN_BIT) > INFINITE_BITS ? NOT_A_NUMBER : result);
}
