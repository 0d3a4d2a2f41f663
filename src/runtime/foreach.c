// Snapshots of arrays. An entry is a row's rank in order of insertion, above the row's number.
#include "runtime/aggregate.h"
#include "runtime/rows.h"

enum { FEWEST_PARTITIONED = 8, MOST_SPLITS = 40, ROWS_AHEAD = 16 };

struct ordering {
	struct array_header *header;
	const struct array *array;
	const struct row_selection *selection;
	uint32_t offset; // in a row, of what is compared
	enum array_value type;
};

static int64_t sorted_number(const struct ordering *ordering, const void *field)
{
	if (ordering->type == ARRAY_OF_INTEGERS)
		return *(const int64_t *)field;
	return aggregate_value(field, &ordering->array->shape, ordering->selection->operation);
}

static const char *field_of(const struct ordering *ordering, uint64_t entry)
{
	return (char *)row_at(ordering->header, ordering->array, (uint32_t)entry) + ordering->offset;
}

static bool comes_before(const struct ordering *ordering, uint64_t left, uint64_t right)
{
	const char *a = field_of(ordering, left), *b = field_of(ordering, right);
	int order;
	if (ordering->type == ARRAY_OF_STRINGS) {
		order = bounded_compare(a, b, ordering->array->string_bytes - 1);
	} else {
		int64_t x = sorted_number(ordering, a), y = sorted_number(ordering, b);
		order = (x > y) - (x < y);
	}
	if (order == 0)
		return left < right;
	return ordering->selection->descending ? order > 0 : order < 0;
}

static void swap(uint64_t *a, uint64_t *b)
{
	uint64_t held = *a;
	*a = *b;
	*b = held;
}

static void sift_down(const struct ordering *ordering, uint64_t *heap, size_t count, size_t parent)
{
	for (size_t child = 2 * parent + 1; child < count; parent = child, child = 2 * child + 1) {
		if (child + 1 < count && comes_before(ordering, heap[child + 1], heap[child]))
			child++;
		if (!comes_before(ordering, heap[child], heap[parent]))
			return;
		swap(&heap[child], &heap[parent]);
	}
}

static void heap_sort_first(const struct ordering *ordering, uint64_t *entries, size_t count, size_t wanted)
{
	for (size_t parent = count / 2; parent-- > 0;)
		sift_down(ordering, entries, count, parent);
	for (size_t left = count; left > count - wanted; left--) {
		swap(&entries[0], &entries[left - 1]);
		sift_down(ordering, entries, left - 1, 0);
	}
	for (size_t i = 0; i < count / 2; i++)
		swap(&entries[i], &entries[count - 1 - i]);
}

// Returns where the pivot, the median of three, has come to lie.
static size_t partition(const struct ordering *ordering, uint64_t *entries, size_t count)
{
	uint64_t *a = &entries[count / 4], *b = &entries[count / 2], *c = &entries[count - count / 4];
	if (comes_before(ordering, *b, *a))
		swap(a, b);
	uint64_t *median = comes_before(ordering, *b, *c) ? b : comes_before(ordering, *a, *c) ? c : a;
	uint64_t *pivot = &entries[count - 1];
	swap(median, pivot);
	size_t before = 0;
	for (size_t i = 0; i < count - 1; i++) {
		if (i + ROWS_AHEAD < count)
			__builtin_prefetch(field_of(ordering, entries[i + ROWS_AHEAD]));
		bool is_before = comes_before(ordering, entries[i], *pivot);
		swap(&entries[i], &entries[before]);
		before += is_before;
	}
	swap(&entries[before], pivot);
	return before;
}

// An introsort: it needs no memory, stops once it has enough, and ends even if the rows change under it. A
// heap alone would wait for memory at each step through a large array.
static void sort_first(const struct ordering *ordering, uint64_t *entries, size_t count, size_t wanted,
		       unsigned splits_left)
{
	while (count > FEWEST_PARTITIONED && wanted && splits_left--) {
		size_t before = partition(ordering, entries, count);
		if (wanted > before + 1)
			sort_first(ordering, entries + before + 1, count - before - 1, wanted - before - 1,
				   splits_left);
		count = before;
		wanted = wanted < count ? wanted : count;
	}
	heap_sort_first(ordering, entries, count, wanted);
}

int64_t runtime_array_snapshot(struct script_context *context, const struct array *array,
			       const struct row_selection *selection, const int64_t *keys, uint64_t *snapshot,
			       int64_t limit)
{
	struct array_header *header = header_of(context, array);
	bool sorted = selection->sort_by != SORT_NOTHING;
	int64_t count = 0;
	if (limit <= 0)
		return 0;
	for (struct row_walk walk = walk_from_oldest(header);
	     (sorted || count < limit) && walk_on(&walk, header, array);) {
		if (row_matches(array, walk.row, keys, selection->given))
			snapshot[count++] = (uint64_t)walk.steps << 32 | walk.number;
	}
	if (!sorted)
		return count;

	struct ordering ordering = { header, array, selection, array->value_offset, array->value };
	if (selection->sort_by == SORT_BY_KEY) {
		ordering.offset = array->key_offsets[selection->key];
		ordering.type =
			array->string_keys >> selection->key & 1 ? ARRAY_OF_STRINGS : ARRAY_OF_INTEGERS;
	}
	int64_t wanted = count < limit ? count : limit;
	sort_first(&ordering, snapshot, (size_t)count, (size_t)wanted, MOST_SPLITS);
	return wanted;
}

int64_t runtime_array_row(struct script_context *context, const struct array *array, const uint64_t *snapshot,
			  int64_t position)
{
	return (int64_t)row_at(header_of(context, array), array, (uint32_t)snapshot[position]);
}
