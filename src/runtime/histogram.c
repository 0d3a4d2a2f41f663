// Histograms as text.
#include "runtime/aggregate.h"
#include "runtime/calls.h"
#include "runtime/raise.h"
#include "runtime/untrusted.h"

enum { BAR_COLUMNS = 50, LEAST_LABEL_COLUMNS = 5, EMPTY_ROWS_KEPT = 2 };

_Static_assert((int)LINEAR_MOST_BUCKETS <= (int)LOG_BUCKETS, "one table has room for either kind");

struct table {
	const struct linear_histogram *linear; // NULL for a logarithmic one
	int buckets;
	int first, last; // the rows that may be shown
	uint64_t counts[LOG_BUCKETS];
};

static bool is_shown(const struct table *table, int bucket)
{
	if (bucket < table->first || bucket > table->last)
		return false;
	for (int near = bucket - EMPTY_ROWS_KEPT; near <= bucket + EMPTY_ROWS_KEPT; near++) {
		if (near >= 0 && near < table->buckets && table->counts[near])
			return true;
	}
	return false;
}

static void find_range(struct table *table)
{
	if (table->linear) {
		table->first = table->counts[0] ? 0 : 1;
		table->last = table->buckets - (table->counts[table->buckets - 1] ? 1 : 2);
		return;
	}
	table->first = LOG_BUCKET_OF_ZERO;
	table->last = LOG_BUCKETS - 1;
	for (int bucket = 0; bucket < LOG_BUCKET_OF_ZERO; bucket++) {
		if (table->counts[bucket])
			table->first = 0;
	}
}

static int64_t bucket_bound(const struct table *table, int bucket)
{
	if (table->linear) {
		int steps = bucket - 1 + (bucket == 0) - (bucket == table->buckets - 1);
		return (int64_t)((uint64_t)table->linear->low +
				 (uint64_t)steps * (uint64_t)table->linear->step);
	}
	if (bucket < LOG_BUCKET_OF_ZERO)
		return (int64_t)(UINT64_MAX << (LOG_BUCKET_OF_ZERO - 1 - bucket));
	return (int64_t)((uint64_t)1 << (bucket - LOG_BUCKET_OF_ZERO) >> 1);
}

// Writes backwards from `end`, and returns the length.
static int write_label(char *end, const struct table *table, int bucket)
{
	int64_t bound = bucket_bound(table, bucket);
	char *label = write_digits(end, bound < 0 ? -(uint64_t)bound : (uint64_t)bound, 10, false);
	if (bound < 0)
		*--label = '-';
	if (table->linear && (bucket == 0 || bucket == table->buckets - 1))
		*--label = bucket ? '>' : '<';
	return (int)(end - label);
}

void histogram_write(struct sink *sink, const struct aggregate *aggregate,
		     const struct aggregate_shape *shape, int64_t histogram)
{
	struct table table = { .linear = histogram == HISTOGRAM_LOG ? NULL : &shape->linear[histogram],
			       .buckets = (int)histogram_buckets(shape, histogram) };
	size_t start = histogram_start(shape, histogram);
	uint64_t largest = 1;
	for (int bucket = 0; aggregate && bucket < table.buckets; bucket++) {
		table.counts[bucket] = READ_ONCE(aggregate_words(aggregate)[start + (size_t)bucket]);
		if (table.counts[bucket] > largest)
			largest = table.counts[bucket];
	}
	find_range(&table);

	char buffer[DIGITS_MOST], *end = buffer + sizeof(buffer);
	int count_columns = (int)(end - write_digits(end, largest, 10, false)),
	    label_columns = LEAST_LABEL_COLUMNS;
	for (int bucket = 0; bucket < table.buckets; bucket++) {
		int length = is_shown(&table, bucket) ? write_label(end, &table, bucket) : 0;
		if (length > label_columns)
			label_columns = length;
	}
	sink_repeat(sink, ' ', label_columns - LEAST_LABEL_COLUMNS);
	sink_text(sink, "value |");
	sink_repeat(sink, '-', BAR_COLUMNS);
	sink_text(sink, " count\n");

	uint64_t per_column = (largest - 1) / BAR_COLUMNS + 1;
	for (int bucket = 0, previous = -1; bucket < table.buckets; bucket++) {
		if (!is_shown(&table, bucket))
			continue;
		if (previous >= 0 && previous != bucket - 1) {
			sink_repeat(sink, ' ', label_columns);
			sink_text(sink, " ~\n");
		}
		previous = bucket;
		int length = write_label(end, &table, bucket), bar = (int)(table.counts[bucket] / per_column);
		sink_repeat(sink, ' ', label_columns - length);
		sink_bytes(sink, end - length, (size_t)length);
		sink_text(sink, " |");
		sink_repeat(sink, '@', bar);
		sink_number(sink, table.counts[bucket], 10, BAR_COLUMNS - bar + 1 + count_columns, ' ');
		sink_byte(sink, '\n');
	}
	sink_byte(sink, '\n');
}

int64_t runtime_histogram_sprint(UNUSED struct script_context *context, char *to, int64_t capacity,
				 const struct aggregate *aggregate, const struct aggregate_shape *shape,
				 int64_t histogram)
{
	struct sink sink = sink_for_string(to, capacity);
	histogram_write(&sink, aggregate, shape, histogram);
	return sink_end_string(&sink);
}

int64_t runtime_histogram_bucket(struct script_context *context, const struct aggregate *aggregate,
				 const struct aggregate_shape *shape, int64_t histogram, int64_t bucket)
{
	if ((uint64_t)bucket >= histogram_buckets(shape, histogram))
		return raise_with_number(context, "the histogram has no bucket ", bucket, "");
	return aggregate ? (int64_t)aggregate_words(
				   aggregate)[histogram_start(shape, histogram) + (size_t)bucket]
			 : 0;
}
