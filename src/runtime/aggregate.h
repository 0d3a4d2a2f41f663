// Aggregates, for the rest of the runtime and for the controller.
#pragma once

#include "runtime/descriptors.h"
#include "runtime/sink.h"

// 0 for an empty aggregate.
int64_t aggregate_value(const struct aggregate *aggregate, const struct aggregate_shape *shape,
			enum aggregate_operator operation);
// Adds one aggregate of `bytes` to another, and empties it.
void aggregate_move(struct aggregate *to, struct aggregate *from, size_t bytes);

// Where a histogram's buckets start, in words behind the `struct aggregate`.
size_t histogram_start(const struct aggregate_shape *shape, int64_t histogram);
// The aggregate may be NULL.
void histogram_write(struct sink *sink, const struct aggregate *aggregate,
		     const struct aggregate_shape *shape, int64_t histogram);

static inline uint64_t *aggregate_words(const struct aggregate *aggregate)
{
	return (uint64_t *)(aggregate + 1);
}
