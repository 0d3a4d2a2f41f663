// Floating-point numbers, against the C library and the FPU.
#include <float.h>
#include <math.h>
#include <string.h>

#include "rig.h"
#include "runtime/floating.h"

static uint64_t bits_of(double number)
{
	uint64_t bits;
	memcpy(&bits, &number, sizeof(bits));
	return bits;
}

// Any bits at all, or a short fraction, which has ties to round.
static double random_double(uint64_t *seed)
{
	uint64_t bits = next_random(seed);
	double number;
	memcpy(&number, &bits, sizeof(number));
	return next_random(seed) % 2 ? number : (double)((int64_t)bits >> 50) / (1 << bits % 20);
}

static const char *shortest(double number, bool is_float)
{
	static char text[64];
	struct sink sink = sink_for_string(text, sizeof(text));
	sink_shortest(&sink, bits_of(number), is_float);
	sink_end_string(&sink);
	return text;
}

static void conversions_agree_with_libc(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		char letter = "efg"[next_random(&seed) % 3], flags[8] = "", format[32], want[512], got[512];
		// With `#`, the C library drops the zeros of a %g that rounds up to a power of ten.
		for (size_t i = 0, count = 0; i < (letter == 'g' ? 4 : 5); i++)
			if (next_random(&seed) % 3 == 0)
				flags[count++] = "-0+ #"[i];
		snprintf(format, sizeof(format), "%%%s%d.%d%c", flags, 1 + (int)(next_random(&seed) % 30),
			 (int)(next_random(&seed) % 25), letter);
		double number = random_double(&seed);
		snprintf(want, sizeof(want), format, number);
		struct conversion conversion;
		struct sink sink = sink_for_string(got, sizeof(got));
		format_read_conversion(format + 1, &conversion);
		sink_floating(&sink, &conversion, bits_of(number));
		sink_end_string(&sink);
		assert_string_equal(got, want);
	}
}

static void the_shortest_digits_read_back(void **state)
{
	(void)state;
	assert_string_equal(shortest(0.1, false), "0.1");
	assert_string_equal(shortest(0.1F, true), "0.1");
	assert_string_equal(shortest(-1500, false), "-1500");
	assert_string_equal(shortest(0, false), "0");
	assert_string_equal(shortest(5e-324, false), "5e-324");
	assert_string_equal(shortest(1e100, false), "1e+100");
	assert_string_equal(shortest(-INFINITY, true), "-inf");
	uint64_t seed = 2;
	for (int round = 0; round < 10000; round++) {
		double number = random_double(&seed);
		if (isnan(number))
			continue;
		assert_int_equal(bits_of(strtod(shortest(number, false), NULL)), bits_of(number));
		assert_int_equal(bits_of(strtof(shortest((float)number, true), NULL)),
				 bits_of((float)number));
	}
}

static void other_widths_convert_as_the_fpu_does(void **state)
{
	(void)state;
	uint64_t seed = 3;
	for (int round = 0; round < 100000; round++) {
		uint32_t narrow_bits = (uint32_t)next_random(&seed);
		uint64_t wide_bits[2] = { next_random(&seed) | UINT64_C(1) << 63,
					  16383 - 1100 + next_random(&seed) % 2200 +
						  (uint64_t)round % 2 * 0x8000 };
		float narrow;
		long double wide;
		memcpy(&narrow, &narrow_bits, sizeof(narrow));
		memcpy(&wide, wide_bits, sizeof(wide));
		if (!isnan(narrow))
			assert_int_equal(runtime_float_to_double(NULL, narrow_bits), bits_of(narrow));
		assert_int_equal(runtime_x87_to_double(NULL, wide_bits[0], wide_bits[1]),
				 bits_of((double)wide));
	}
}

// Often an edge, or near the other operand, where subtraction cancels.
static double random_operand(uint64_t *seed, double other)
{
	static const double edges[] = {
		0, -0.0, 1, -1, 2, INFINITY, -INFINITY, NAN, 5e-324, DBL_MIN, DBL_MAX
	};
	uint64_t choice = next_random(seed) % 8;
	if (choice < 2)
		return choice ? edges[next_random(seed) % COUNT(edges)] : nextafter(other, 0);
	return choice == 2 ? ldexp(other, (int)(next_random(seed) % 130) - 65) : random_double(seed);
}

static void arithmetic_agrees_with_the_fpu(void **state)
{
	(void)state;
	uint64_t seed = 4;
	for (int round = 0; round < 100000; round++) {
		double a = random_operand(&seed, 3), b = random_operand(&seed, a);
		// The C library may give a zero the wrong sign.
		double rest = remainder(a, b) == 0 ? copysign(0, a) : remainder(a, b);
		const double results[] = {
			a + b, a - b, a * b, a / b, rest, sqrt(a), (double)(int64_t)bits_of(a)
		};
		for (int i = 0; i < (int)COUNT(results); i++) {
			uint64_t got = (uint64_t)runtime_floating(
				NULL, bits_of(a), i < FLOATING_SQUARE_ROOT ? bits_of(b) : 0, i);
			assert_int_equal(got, bits_of(isnan(results[i]) ? NAN : results[i]));
		}
	}
}

static void text_is_read_as_libc_reads_it(void **state)
{
	(void)state;
	static const char *const edges[] = { "0",
					     "-0.0",
					     ".5",
					     "+5.",
					     "00.00120",
					     "1e999",
					     "1E-99999999999",
					     "-inf",
					     "9007199254740993",
					     "9007199254740995",
					     "2.4703282292062328e-324" };
	for (size_t i = 0; i < COUNT(edges); i++)
		assert_int_equal(runtime_string_to_double(NULL, edges[i]), bits_of(strtod(edges[i], NULL)));
	uint64_t seed = 5;
	for (int round = 0; round < 500; round++) {
		char text[64];
		snprintf(text, sizeof(text), "%.*e", (int)(next_random(&seed) % 25), random_double(&seed));
		assert_int_equal(runtime_string_to_double(NULL, text), bits_of(strtod(text, NULL)));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(conversions_agree_with_libc),
		cmocka_unit_test(the_shortest_digits_read_back),
		cmocka_unit_test(other_widths_convert_as_the_fpu_does),
		cmocka_unit_test(arithmetic_agrees_with_the_fpu),
		cmocka_unit_test(text_is_read_as_libc_reads_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
