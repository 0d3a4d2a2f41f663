#include "control/results/buckets.h"

// The greatest sample that the bucket holds.
static int64_t upper_bound(const struct aggregate_shape *shape, size_t bucket)
{
	__int128 next;
	if (shape->linear_count)
		next = shape->linear->low + (__int128)bucket * shape->linear->step;
	else if (bucket < LOG_BUCKET_OF_ZERO)
		next = 1 - ((__int128)1 << (LOG_BUCKET_OF_ZERO - 1 - bucket));
	else
		next = (__int128)1 << (bucket - LOG_BUCKET_OF_ZERO);
	return next > INT64_MAX ? INT64_MAX : next <= INT64_MIN ? INT64_MIN : (int64_t)(next - 1);
}

size_t read_buckets(const struct aggregate *aggregate, const struct aggregate_shape *shape,
		    struct bucket buckets_ret[LOG_BUCKETS])
{
	if (!shape->linear_count && !shape->has_log)
		return 0;
	int64_t histogram = shape->linear_count ? 0 : HISTOGRAM_LOG;
	const uint64_t *counts = aggregate_words(aggregate) + histogram_start(shape, histogram);
	size_t all = histogram_buckets(shape, histogram), count = 0;
	for (int64_t low = INT64_MIN;; low = buckets_ret[count - 1].high + 1) {
		int64_t high = count == all - 1 ? INT64_MAX : upper_bound(shape, count);
		buckets_ret[count] = (struct bucket){ low, high, counts[count] };
		count++;
		if (high == INT64_MAX)
			return count;
	}
}
