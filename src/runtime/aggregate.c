#include "runtime/aggregate.h"

#include "runtime/calls.h"
#include "runtime/untrusted.h"

#define SIGN_BIT ((uint64_t)1 << 63)

typedef unsigned __int128 uint128;

size_t histogram_start(const struct aggregate_shape *shape, int64_t histogram)
{
	size_t start = histogram != HISTOGRAM_LOG && shape->has_log ? LOG_BUCKETS : 0;
	for (int64_t i = 0; i < histogram; i++)
		start += linear_buckets(&shape->linear[i]);
	return start;
}

static uint64_t magnitude(int64_t number)
{
	return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static int log_bucket(int64_t sample)
{
	int bits = sample ? 64 - __builtin_clzll(magnitude(sample)) : 0;
	return LOG_BUCKET_OF_ZERO + (sample < 0 ? -bits : bits);
}

static uint64_t linear_bucket(const struct linear_histogram *linear, uint64_t buckets, int64_t sample)
{
	if (sample < linear->low)
		return 0;
	uint64_t steps = ((uint64_t)sample - (uint64_t)linear->low) / (uint64_t)linear->step;
	return steps < buckets - 2 ? steps + 1 : buckets - 1;
}

static uint128 read_squares(const uint64_t *words)
{
	uint128 sum = 0;
	for (int i = SQUARES_WORDS - 1; i >= 0; i--)
		sum = (sum << 32) + words[i];
	return sum;
}

static void add_square(uint64_t *words, int64_t sample)
{
	uint128 sum = read_squares(words) + (uint128)magnitude(sample) * magnitude(sample);
	for (int i = 0; i < SQUARES_WORDS; i++, sum >>= 32)
		words[i] = (uint32_t)sum;
}

static void merge(struct aggregate *to, struct aggregate from)
{
	to->count = (int64_t)((uint64_t)to->count + (uint64_t)from.count);
	to->sum = (int64_t)((uint64_t)to->sum + (uint64_t)from.sum);
	if (from.max_key > to->max_key)
		to->max_key = from.max_key;
	if (from.min_key > to->min_key)
		to->min_key = from.min_key;
}

int64_t runtime_aggregate_add(UNUSED struct script_context *context, struct aggregate *aggregate,
			      const struct aggregate_shape *shape, int64_t sample)
{
	uint64_t key = (uint64_t)sample ^ SIGN_BIT, *words = aggregate_words(aggregate);
	merge(aggregate, (struct aggregate){ .count = 1, .sum = sample, .max_key = key, .min_key = ~key });
	if (shape->has_log) {
		words[log_bucket(sample)]++;
		words += LOG_BUCKETS;
	}
	for (uint32_t i = 0; i < shape->linear_count; i++) {
		uint64_t buckets = linear_buckets(&shape->linear[i]);
		words[linear_bucket(&shape->linear[i], buckets, sample)]++;
		words += buckets;
	}
	if (shape->has_variance)
		add_square(words, sample);
	return 0;
}

void aggregate_move(struct aggregate *to, struct aggregate *from, size_t bytes)
{
	if (!from->count)
		return;
	merge(to, *from);
	for (size_t i = 0; i < (bytes - sizeof(*from)) / 8; i++)
		aggregate_words(to)[i] += aggregate_words(from)[i];
	__builtin_memset(from, 0, bytes);
}

// The agent has no libgcc to do this. The divisor is below 2^63.
static uint128 divide(uint128 dividend, uint64_t divisor)
{
	if (!(dividend >> 64))
		return (uint64_t)dividend / divisor;
	uint64_t remainder = 0;
	for (int i = 0; i < 128; i++) {
		remainder = remainder << 1 | (uint64_t)(dividend >> 127);
		dividend <<= 1;
		if (remainder >= divisor) {
			remainder -= divisor;
			dividend |= 1;
		}
	}
	return dividend;
}

static int64_t variance(const struct aggregate *aggregate, const struct aggregate_shape *shape,
			uint64_t count)
{
	if (count < 2)
		return 0;
	uint128 squares =
		read_squares(aggregate_words(aggregate) + histogram_start(shape, shape->linear_count));
	uint64_t sum = magnitude(aggregate->sum);
	uint128 squares_of_mean = divide((uint128)sum * sum + count - 1, count);
	uint128 result = squares > squares_of_mean ? divide(squares - squares_of_mean, count - 1) : 0;
	return result > INT64_MAX ? INT64_MAX : (int64_t)result;
}

int64_t aggregate_value(const struct aggregate *aggregate, const struct aggregate_shape *shape,
			enum aggregate_operator operation)
{
	int64_t count = READ_ONCE(aggregate->count);
	if (count <= 0)
		return 0;
	switch (operation) {
	case AGGREGATE_COUNT:
		return count;
	case AGGREGATE_SUM:
		return aggregate->sum;
	case AGGREGATE_MIN:
		return (int64_t)(~aggregate->min_key ^ SIGN_BIT);
	case AGGREGATE_MAX:
		return (int64_t)(aggregate->max_key ^ SIGN_BIT);
	case AGGREGATE_AVG:
		return aggregate->sum / count;
	case AGGREGATE_VARIANCE:
		return variance(aggregate, shape, (uint64_t)count);
	}
	return 0;
}

int64_t runtime_aggregate_read(struct script_context *context, const struct aggregate *aggregate,
			       const struct aggregate_shape *shape, int64_t operation)
{
	if (aggregate && aggregate->count > 0)
		return aggregate_value(aggregate, shape, (enum aggregate_operator)operation);
	if (operation == AGGREGATE_COUNT || operation == AGGREGATE_SUM)
		return 0;
	return runtime_raise(context, "empty aggregate");
}

int64_t runtime_aggregate_clear(UNUSED struct script_context *context, struct aggregate *aggregate,
				const struct aggregate_shape *shape)
{
	__builtin_memset(aggregate, 0, aggregate_bytes(shape));
	return 0;
}
