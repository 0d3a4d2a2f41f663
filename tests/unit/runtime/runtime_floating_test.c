// Floating-point numbers, against the C library and the FPU.
#include <math.h>
#include <string.h>

#include "agent/runtime/floating.h"
#include "rig.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(conversions_agree_with_libc),
		cmocka_unit_test(the_shortest_digits_read_back),
		cmocka_unit_test(other_widths_convert_as_the_fpu_does),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
