// An array in the globals: a header, a table of buckets, and the rows. Rows are numbered from 1; 0 is none.
//
// The list from `oldest` through each row's `newer` says which rows exist, and every change to it is one
// store. All else can be rebuilt from it, and is when a writer was killed while `changing` was set: a process
// that exits stops its other threads wherever they are. At worst the row in its hands is lost until the array
// is empty.
#pragma once

#include "runtime/calls.h"
#include "runtime/untrusted.h"

struct array_header {
	uint32_t doublings; // of ARRAY_LEAST_BUCKETS: the table grows with the rows, to touch little memory
	uint32_t changing;
	uint32_t count;
	uint32_t used;  // rows past this number are free
	uint32_t freed; // a list, through `chain`, of the other free rows
	uint32_t oldest, newest;
};

struct row {
	uint32_t chain; // the next in its bucket
	uint32_t hash;
	uint32_t older, newer;
};

_Static_assert(sizeof(struct array_header) <= ARRAY_HEADER_BYTES, "the compiler leaves room for the header");
_Static_assert(sizeof(struct row) == ROW_HEADER_BYTES, "keys follow the row's header");

static inline struct array_header *header_of(struct script_context *context, const struct array *array)
{
	return (struct array_header *)(context->globals + array->offset);
}

static inline bool is_row(const struct array *array, uint32_t number)
{
	return number - 1 < array->capacity;
}

static inline struct row *row_at(struct array_header *header, const struct array *array, uint32_t number)
{
	return (struct row *)((uint8_t *)header + array->rows_offset +
			      (size_t)(number - 1) * array->row_bytes);
}

static inline void *row_key(const struct array *array, struct row *row, uint32_t key)
{
	return (uint8_t *)row + array->key_offsets[key];
}

static inline void *row_value(const struct array *array, struct row *row)
{
	return (uint8_t *)row + array->value_offset;
}

static inline bool row_matches(const struct array *array, struct row *row, const int64_t *keys,
			       uint32_t given)
{
	for (uint32_t i = 0; i < array->key_count; i++) {
		if (!(given >> i & 1))
			continue;
		const void *key = row_key(array, row, i);
		if (array->string_keys >> i & 1
			    ? bounded_compare(key, (const char *)keys[i], array->string_bytes - 1) != 0
			    : *(const int64_t *)key != keys[i])
			return false;
	}
	return true;
}

// Visits rows in order of insertion, and ends even if the list has a loop.
struct row_walk {
	struct row *row;
	uint32_t number, next, steps;
};

static inline struct row_walk walk_from_oldest(struct array_header *header)
{
	return (struct row_walk){ .next = READ_ONCE(header->oldest) };
}

static inline bool walk_on(struct row_walk *walk, struct array_header *header, const struct array *array)
{
	if (!is_row(array, walk->next) || walk->steps == array->capacity)
		return false;
	walk->steps++;
	walk->number = walk->next;
	walk->row = row_at(header, array, walk->number);
	walk->next = READ_ONCE(walk->row->newer);
	return true;
}
