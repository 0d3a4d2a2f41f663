// Aggregates and the text of their histograms.
#include <string.h>

#include "rig.h"
#include "runtime/aggregate.h"

static struct script_context context;

static const struct aggregate_shape shape = {
	.has_log = true,
	.has_variance = true,
	.linear_count = 2,
	.linear = { { -100, 100, 50 }, { 0, 20, 10 } },
};

static struct aggregate *sampled(size_t count, const int64_t *samples)
{
	struct aggregate *aggregate = allocate(1, aggregate_bytes(&shape));
	for (size_t i = 0; i < count; i++)
		runtime_aggregate_add(&context, aggregate, &shape, samples[i]);
	return aggregate;
}

#define SAMPLED(...) sampled(COUNT(((int64_t[]){ __VA_ARGS__ })), (int64_t[]){ __VA_ARGS__ })

static void assert_table(struct aggregate *aggregate, int64_t histogram, const char *want)
{
	char text[4096];
	runtime_histogram_sprint(&context, text, sizeof(text), aggregate, &shape, histogram);
	free(aggregate);
	assert_string_equal(text, want);
}

static void a_long_gap_becomes_one_row(void **state)
{
	(void)state;
	assert_table(SAMPLED(1, 3, 3, 3, 700), HISTOGRAM_LOG,
		     "value |-------------------------------------------------- count\n"
		     "    0 |                                                   0\n"
		     "    1 |@                                                  1\n"
		     "    2 |@@@                                                3\n"
		     "    4 |                                                   0\n"
		     "    8 |                                                   0\n"
		     "      ~\n"
		     "  128 |                                                   0\n"
		     "  256 |                                                   0\n"
		     "  512 |@                                                  1\n"
		     " 1024 |                                                   0\n"
		     " 2048 |                                                   0\n\n");
}

static void labels_widen_to_the_extremes(void **state)
{
	(void)state;
	assert_table(SAMPLED(INT64_MIN, INT64_MAX), HISTOGRAM_LOG,
		     "               value |-------------------------------------------------- count\n"
		     "-9223372036854775808 |@                                                  1\n"
		     "-4611686018427387904 |                                                   0\n"
		     "-2305843009213693952 |                                                   0\n"
		     "                     ~\n"
		     " 1152921504606846976 |                                                   0\n"
		     " 2305843009213693952 |                                                   0\n"
		     " 4611686018427387904 |@                                                  1\n\n");
}

static void outer_rows_show_only_when_used(void **state)
{
	(void)state;
	struct aggregate *aggregate = SAMPLED(29, 30, 30, 30);
	for (int i = 0; i < 101; i++)
		runtime_aggregate_add(&context, aggregate, &shape, 9);
	assert_int_equal(runtime_histogram_bucket(&context, aggregate, &shape, 1, 4), 3);
	assert_table(aggregate, 1,
		     "value |-------------------------------------------------- count\n"
		     "    0 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@                  101\n"
		     "   10 |                                                     0\n"
		     "   20 |                                                     1\n"
		     "  >20 |@                                                    3\n\n");
	assert_table(SAMPLED(-1), 1,
		     "value |-------------------------------------------------- count\n"
		     "   <0 |@                                                  1\n"
		     "    0 |                                                   0\n"
		     "   10 |                                                   0\n\n");
}

static int64_t value_of(const struct aggregate *aggregate, enum aggregate_operator operation)
{
	return runtime_aggregate_read(&context, aggregate, &shape, operation);
}

static void folded_parts_give_the_exact_figures(void **state)
{
	(void)state;
	uint64_t seed = 2;
	for (int bits = 1; bits < 50; bits++) {
		struct aggregate *whole = sampled(0, NULL), *part = sampled(0, NULL);
		int64_t count = 100 + bits, sum = 0, least = INT64_MAX, most = INT64_MIN;
		__int128 squares = 0;
		for (int64_t i = 0; i < count; i++) {
			// Far from zero, where the squares need more than 64 bits and the variance does not.
			int64_t sample =
				((int64_t)next_random(&seed) >> (63 - bits / 2)) - ((int64_t)1 << bits);
			runtime_aggregate_add(&context, part, &shape, sample);
			if (i % 7 == 0 || i == count - 1)
				aggregate_move(whole, part, aggregate_bytes(&shape));
			sum += sample;
			squares += (__int128)sample * sample;
			least = sample < least ? sample : least;
			most = sample > most ? sample : most;
		}
		assert_int_equal(value_of(whole, AGGREGATE_COUNT), count);
		assert_int_equal(value_of(whole, AGGREGATE_SUM), sum);
		assert_int_equal(value_of(whole, AGGREGATE_MIN), least);
		assert_int_equal(value_of(whole, AGGREGATE_MAX), most);
		assert_int_equal(value_of(whole, AGGREGATE_AVG), sum / count);
		assert_int_equal(value_of(whole, AGGREGATE_VARIANCE),
				 (squares * count - (__int128)sum * sum) / count / (count - 1));
		free(whole);
		free(part);
	}
}

static void an_empty_aggregate_has_only_a_count_and_a_sum(void **state)
{
	(void)state;
	assert_int_equal(value_of(NULL, AGGREGATE_COUNT) | value_of(NULL, AGGREGATE_SUM), 0);
	assert_false(context.failed);
	value_of(NULL, AGGREGATE_MIN);
	assert_true(context.failed);
	assert_string_equal(context.message, "empty aggregate");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_gap_becomes_one_row),
		cmocka_unit_test(labels_widen_to_the_extremes),
		cmocka_unit_test(outer_rows_show_only_when_used),
		cmocka_unit_test(folded_parts_give_the_exact_figures),
		cmocka_unit_test(an_empty_aggregate_has_only_a_count_and_a_sum),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
