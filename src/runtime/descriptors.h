// How the compiler describes arrays and aggregates to the runtime. Descriptors lie in the program's
// constants, so they are trusted; what they describe lies in shared memory, where all zeros is empty.
#pragma once

#include "protocol/shared.h"

enum {
	STRING_MOST_BYTES = 32 * 1024,
	ARRAY_MOST_KEYS = 9,
	ARRAY_MOST_ROWS = 1 << 26,
	LINEAR_MOST_HISTOGRAMS = 4, // different ones, of one aggregate
	LINEAR_MOST_BUCKETS = 128,
};

static inline uint64_t whole_words(uint64_t bytes)
{
	return (bytes + 7) & ~(uint64_t)7;
}

static inline uint64_t tokenize_state_bytes(uint64_t capacity)
{
	return 8 + whole_words(capacity);
}

// @hist_linear(x, low, high, step), with low <= high and step > 0.
struct linear_histogram {
	int64_t low, high, step;
};

// With the two outer buckets, which come first and last. The compiler refuses more than LINEAR_MOST_BUCKETS.
static inline uint64_t linear_buckets(const struct linear_histogram *linear)
{
	uint64_t steps = ((uint64_t)linear->high - (uint64_t)linear->low) / (uint64_t)linear->step;
	return steps > UINT32_MAX ? UINT32_MAX : steps + 3;
}

// What follows a `struct aggregate`: logarithmic buckets, each linear histogram's, and the sum of squares.
struct aggregate_shape {
	bool has_log, has_variance;
	uint32_t linear_count;
	struct linear_histogram linear[LINEAR_MOST_HISTOGRAMS];
};

enum { HISTOGRAM_LOG = -1 };

// The sum of squares is kept 32 bits to a word, so that shards can be added word by word without a carry.
enum { SQUARES_WORDS = 4 };

enum aggregate_operator {
	AGGREGATE_COUNT,
	AGGREGATE_SUM,
	AGGREGATE_MIN,
	AGGREGATE_MAX,
	AGGREGATE_AVG,
	AGGREGATE_VARIANCE,
};

static inline uint64_t histogram_buckets(const struct aggregate_shape *shape, int64_t histogram)
{
	return histogram == HISTOGRAM_LOG ? LOG_BUCKETS : linear_buckets(&shape->linear[histogram]);
}

static inline uint32_t aggregate_bytes(const struct aggregate_shape *shape)
{
	uint64_t words = (shape->has_log ? LOG_BUCKETS : 0) + (shape->has_variance ? SQUARES_WORDS : 0);
	for (uint32_t i = 0; i < shape->linear_count; i++)
		words += linear_buckets(&shape->linear[i]);
	return (uint32_t)(sizeof(struct aggregate) + 8 * words);
}

enum array_value { ARRAY_OF_INTEGERS, ARRAY_OF_STRINGS, ARRAY_OF_AGGREGATES };

enum { ARRAY_HEADER_BYTES = 64, ROW_HEADER_BYTES = 16, ARRAY_LEAST_BUCKETS = 64 };

struct array {
	// Set by the compiler.
	uint32_t offset;       // in the globals; a multiple of 64
	uint32_t capacity;     // rows: from 1 to ARRAY_MOST_ROWS
	uint32_t key_count;    // from 1 to ARRAY_MOST_KEYS
	uint32_t string_keys;  // bit i: key i is a string
	uint32_t string_bytes; // the capacity of each string, key or value
	uint32_t value;        // enum array_value
	bool wraps;
	// Set by array_lay_out().
	uint32_t most_buckets, row_bytes;
	uint32_t rows_offset;                                // from the array's start
	uint32_t value_offset, key_offsets[ARRAY_MOST_KEYS]; // from a row's start

	struct aggregate_shape shape; // set by the compiler, for ARRAY_OF_AGGREGATES
};

// Completes the descriptor and returns the array's size in the globals, a multiple of 64 that may pass 4 GB.
static inline uint64_t array_lay_out(struct array *array)
{
	uint32_t string_bytes = (uint32_t)whole_words(array->string_bytes), at = ROW_HEADER_BYTES;
	for (uint32_t i = 0; i < array->key_count; i++) {
		array->key_offsets[i] = at;
		at += array->string_keys >> i & 1 ? string_bytes : 8;
	}
	array->value_offset = at;
	if (array->value == ARRAY_OF_AGGREGATES)
		array->row_bytes = at + aggregate_bytes(&array->shape);
	else
		array->row_bytes = at + (array->value == ARRAY_OF_STRINGS ? string_bytes : 8);
	array->most_buckets = ARRAY_LEAST_BUCKETS;
	while (array->most_buckets < 2 * array->capacity)
		array->most_buckets *= 2;
	array->rows_offset = ARRAY_HEADER_BYTES + 4 * array->most_buckets;
	return (array->rows_offset + (uint64_t)array->capacity * array->row_bytes + 63) & ~(uint64_t)63;
}

static inline uint64_t array_snapshot_bytes(const struct array *array)
{
	return 8 * (uint64_t)array->capacity;
}

enum sort_by { SORT_NOTHING, SORT_BY_KEY, SORT_BY_VALUE };

// Which rows a foreach visits, and in what order.
struct row_selection {
	uint32_t given;     // bit i: key i must match
	uint32_t sort_by;   // enum sort_by
	uint32_t key;       // for SORT_BY_KEY, from 0
	uint32_t operation; // for SORT_BY_VALUE of aggregates: an `enum aggregate_operator`
	bool descending;
};
