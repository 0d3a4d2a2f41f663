// The histogram by which an aggregate is shown outside the script: its first linear one, or else its
// logarithmic one.
#pragma once

#include "runtime/aggregate.h"

struct bucket {
	int64_t low, high; // both are in it
	uint64_t count;
};

// Returns how many there are, from the lowest up; 0 if the aggregate keeps none.
size_t read_buckets(const struct aggregate *aggregate, const struct aggregate_shape *shape,
		    struct bucket buckets_ret[LOG_BUCKETS]);
