// Finding, inserting and deleting the rows of arrays.
#include "runtime/raise.h"
#include "runtime/rows.h"

// 2^64 divided by the golden ratio. The top bits of its multiples spread neighbouring keys without
// collisions.
#define GOLDEN 0x9e3779b97f4a7c15U

enum { EVERY_KEY = (1 << ARRAY_MOST_KEYS) - 1, LEAST_BUCKET_BITS = 6 };

_Static_assert(1 << LEAST_BUCKET_BITS == ARRAY_LEAST_BUCKETS, "the smallest table");

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return ((hash << 32 | hash >> 32) ^ word) * GOLDEN;
}

static uint32_t hash_keys(const struct array *array, const int64_t *keys)
{
	uint64_t hash = 0;
	for (uint32_t i = 0; i < array->key_count; i++) {
		uint64_t word = (uint64_t)keys[i];
		if (array->string_keys >> i & 1) {
			const unsigned char *text = (const unsigned char *)keys[i];
			word = 0;
			for (uint32_t at = 0; at < array->string_bytes - 1 && text[at]; at++) {
				if (word >> 56) {
					hash = mix(hash, word);
					word = 0;
				}
				word = word << 8 | text[at];
			}
		}
		hash = mix(hash, word);
	}
	return (uint32_t)(hash >> 32);
}

static uint32_t *buckets_of(struct array_header *header)
{
	return (uint32_t *)((uint8_t *)header + ARRAY_HEADER_BYTES);
}

static uint32_t *bucket_for(struct array_header *header, const struct array *array, uint32_t hash)
{
	uint32_t shift = (32 - LEAST_BUCKET_BITS - READ_ONCE(header->doublings)) & 31;
	return &buckets_of(header)[hash >> shift & (array->most_buckets - 1)];
}

static void begin_change(struct array_header *header)
{
	header->changing = 1;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static void end_change(struct array_header *header)
{
	PUBLISH(header->changing, 0);
}

static void enter_in_bucket(struct array_header *header, const struct array *array, struct row *row,
			    uint32_t number)
{
	uint32_t *bucket = bucket_for(header, array, row->hash);
	row->chain = *bucket;
	PUBLISH(*bucket, number);
}

// Makes all that follows from the list of rows anew, with a table at most half full for `rows` of them.
static void rebuild(struct array_header *header, const struct array *array, uint32_t rows)
{
	begin_change(header);
	uint32_t doublings = 0, buckets = ARRAY_LEAST_BUCKETS, newest = 0;
	for (; buckets < array->most_buckets && buckets / 2 < rows; buckets *= 2)
		doublings++;
	__builtin_memset(buckets_of(header), 0, buckets * sizeof(uint32_t));
	PUBLISH(header->doublings, doublings);
	struct row_walk walk = walk_from_oldest(header);
	while (walk_on(&walk, header, array)) {
		walk.row->older = newest;
		newest = walk.number;
		enter_in_bucket(header, array, walk.row, walk.number);
	}
	header->newest = newest;
	header->count = walk.steps;
	if (!walk.steps)
		header->freed = header->used = 0;
	end_change(header);
}

static struct array_header *open_array(struct script_context *context, const struct array *array)
{
	struct array_header *header = header_of(context, array);
	if (header->changing)
		rebuild(header, array, header->count);
	return header;
}

// Returns the row's number, or 0.
static uint32_t find_row(struct array_header *header, const struct array *array, const int64_t *keys,
			 uint32_t hash)
{
	uint32_t number = READ_ONCE(*bucket_for(header, array, hash));
	for (uint32_t steps = 0; is_row(array, number) && steps < array->capacity; steps++) {
		struct row *row = row_at(header, array, number);
		if (row->hash == hash && row_matches(array, row, keys, EVERY_KEY))
			return number;
		number = READ_ONCE(row->chain);
	}
	return 0;
}

static void take_from_bucket(struct array_header *header, const struct array *array, struct row *row,
			     uint32_t number)
{
	uint32_t *link = bucket_for(header, array, row->hash);
	for (uint32_t steps = 0; steps < array->capacity; steps++) {
		uint32_t next = READ_ONCE(*link);
		if (next == number)
			*link = row->chain;
		if (next == number || !is_row(array, next))
			return;
		link = &row_at(header, array, next)->chain;
	}
}

// The word that names the row after this one, or the first row.
static uint32_t *link_after(struct array_header *header, const struct array *array, uint32_t number)
{
	return is_row(array, number) ? &row_at(header, array, number)->newer : &header->oldest;
}

static void free_row(struct array_header *header, const struct array *array, struct row *row, uint32_t number)
{
	uint32_t older = READ_ONCE(row->older), newer = READ_ONCE(row->newer);
	PUBLISH(*link_after(header, array, older), newer);
	*(is_row(array, newer) ? &row_at(header, array, newer)->older : &header->newest) = older;
	row->chain = header->freed;
	PUBLISH(header->freed, number);
	header->count--;
}

static void delete_row(struct array_header *header, const struct array *array, uint32_t number)
{
	if (!is_row(array, number))
		return;
	struct row *row = row_at(header, array, number);
	begin_change(header);
	take_from_bucket(header, array, row, number);
	free_row(header, array, row, number);
	end_change(header);
}

// Returns its number, or 0 if there is none.
static uint32_t take_free_row(struct array_header *header, const struct array *array)
{
	uint32_t number = READ_ONCE(header->freed);
	if (is_row(array, number)) {
		header->freed = row_at(header, array, number)->chain;
		return number;
	}
	number = READ_ONCE(header->used) + 1;
	if (!is_row(array, number))
		return 0;
	header->used = number;
	return number;
}

static void fill_row(struct script_context *context, const struct array *array, struct row *row,
		     const int64_t *keys)
{
	for (uint32_t i = 0; i < array->key_count; i++) {
		if (array->string_keys >> i & 1)
			runtime_string_copy(context, row_key(array, row, i), array->string_bytes,
					    (const char *)keys[i]);
		else
			*(int64_t *)row_key(array, row, i) = keys[i];
	}
	if (array->value == ARRAY_OF_AGGREGATES)
		runtime_aggregate_clear(context, row_value(array, row), &array->shape);
	else
		*(int64_t *)row_value(array, row) = 0;
}

int64_t runtime_array_find(struct script_context *context, const struct array *array, const int64_t *keys)
{
	struct array_header *header = open_array(context, array);
	uint32_t number = find_row(header, array, keys, hash_keys(array, keys));
	return number ? (int64_t)row_value(array, row_at(header, array, number)) : 0;
}

int64_t runtime_array_insert(struct script_context *context, const struct array *array, const int64_t *keys)
{
	struct array_header *header = open_array(context, array);
	uint32_t hash = hash_keys(array, keys), number = find_row(header, array, keys, hash);
	if (number)
		return (int64_t)row_value(array, row_at(header, array, number));

	number = take_free_row(header, array);
	if (!number && array->wraps) {
		delete_row(header, array, READ_ONCE(header->oldest));
		number = take_free_row(header, array);
	}
	if (!number)
		return raise_with_number(context, "Array overflow: it holds ", array->capacity,
					 " rows; give it a size, or raise MAXMAPENTRIES");
	uint32_t count = READ_ONCE(header->count) + 1;
	if (count > (uint32_t)(ARRAY_LEAST_BUCKETS / 2) << (header->doublings & 31))
		rebuild(header, array, count);

	begin_change(header);
	struct row *row = row_at(header, array, number);
	uint32_t newest = READ_ONCE(header->newest);
	*row = (struct row){ .hash = hash, .older = newest };
	fill_row(context, array, row, keys);
	PUBLISH(*link_after(header, array, newest), number);
	header->newest = number;
	header->count++;
	enter_in_bucket(header, array, row, number);
	end_change(header);
	return (int64_t)row_value(array, row);
}

// Leaves a repair, and the rare long chain, to the general search: then it finds nothing and nothing is
// `missing`.
static inline __attribute__((always_inline)) int64_t *
find_integer(struct array_header *header, const struct array *array, int64_t key, bool *missing)
{
	enum { QUICK_STEPS = 4 };
	if (__builtin_expect(header->changing, 0))
		return NULL;
	uint32_t number = READ_ONCE(*bucket_for(header, array, (uint32_t)(mix(0, (uint64_t)key) >> 32)));
	for (int steps = 0; steps < QUICK_STEPS && is_row(array, number); steps++) {
		struct row *row = row_at(header, array, number);
		int64_t *words = (int64_t *)(row + 1);
		if (__builtin_expect(words[0] == key, 1))
			return &words[1];
		number = READ_ONCE(row->chain);
	}
	*missing = !number;
	return NULL;
}

// Out of line, so that the quick paths need no frame.
static __attribute__((noinline)) int64_t
by_general_search(struct script_context *context, const struct array *array, int64_t key, bool insert)
{
	return insert ? runtime_array_insert(context, array, &key) : runtime_array_find(context, array, &key);
}

int64_t runtime_array_find_integer(struct script_context *context, const struct array *array, int64_t key)
{
	bool missing = false;
	int64_t *value = find_integer(header_of(context, array), array, key, &missing);
	return value || missing ? (int64_t)value : by_general_search(context, array, key, false);
}

int64_t runtime_array_insert_integer(struct script_context *context, const struct array *array, int64_t key)
{
	bool missing = false;
	int64_t *value = find_integer(header_of(context, array), array, key, &missing);
	return value ? (int64_t)value : by_general_search(context, array, key, true);
}

static bool gives_every_key(const struct array *array, int64_t given)
{
	return (~given & ((1 << array->key_count) - 1)) == 0;
}

int64_t runtime_array_contains(struct script_context *context, const struct array *array, const int64_t *keys,
			       int64_t given)
{
	if (gives_every_key(array, given))
		return runtime_array_find(context, array, keys) != 0;
	struct array_header *header = header_of(context, array);
	for (struct row_walk walk = walk_from_oldest(header); walk_on(&walk, header, array);) {
		if (row_matches(array, walk.row, keys, (uint32_t)given))
			return 1;
	}
	return 0;
}

int64_t runtime_array_delete(struct script_context *context, const struct array *array, const int64_t *keys,
			     int64_t given)
{
	struct array_header *header = open_array(context, array);
	if (gives_every_key(array, given)) {
		delete_row(header, array, find_row(header, array, keys, hash_keys(array, keys)));
		return 0;
	}
	// One rebuild, and no search of a chain for each row, keeps the cost linear whatever the chains are
	// like.
	begin_change(header);
	for (struct row_walk walk = walk_from_oldest(header); walk_on(&walk, header, array);) {
		if (row_matches(array, walk.row, keys, (uint32_t)given))
			free_row(header, array, walk.row, walk.number);
	}
	rebuild(header, array, header->count);
	return 0;
}

int64_t runtime_array_clear(struct script_context *context, const struct array *array)
{
	struct array_header *header = header_of(context, array);
	begin_change(header);
	PUBLISH(header->oldest, 0);
	rebuild(header, array, 0);
	return 0;
}
