// libiberty's hash tables, for the usual keys. An item begins with its key, so a pointer to a key alone can
// look one up. `destroy` may be NULL.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <libiberty/hashtab.h> // needs size_t

#include "base/memory.h"

// Items that begin with a uint64_t or a pointer.

static inline hashval_t hash_of_word(const void *item)
{
	uint64_t word;
	memcpy(&word, item, sizeof(word));
	return (hashval_t)(word * 0x9e3779b97f4a7c15 >> 32);
}

static inline int have_same_word(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(uint64_t)) == 0;
}

static inline htab_t table_by_word(htab_del destroy)
{
	return htab_create_alloc(0, hash_of_word, have_same_word, destroy, allocate, free);
}

// Items that begin with a uint32_t.

static inline hashval_t hash_of_number(const void *item)
{
	return *(const uint32_t *)item;
}

static inline int have_same_number(const void *one, const void *other)
{
	return hash_of_number(one) == hash_of_number(other);
}

static inline htab_t table_by_number(htab_del destroy)
{
	return htab_create_alloc(0, hash_of_number, have_same_number, destroy, allocate, free);
}

// Items that begin with a pointer to a string.

static inline hashval_t hash_of_text(const void *item)
{
	return htab_hash_string(*(const char *const *)item);
}

static inline int have_same_text(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other) == 0;
}

static inline htab_t table_by_text(size_t expected_count, htab_del destroy)
{
	return htab_create_alloc(2 * expected_count, hash_of_text, have_same_text, destroy, allocate, free);
}

// Items that are strings.
static inline htab_t table_of_texts(size_t expected_count, htab_del destroy)
{
	return htab_create_alloc(2 * expected_count, htab_hash_string, htab_eq_string, destroy, allocate,
				 free);
}

// Replaces any item with the same key, without destroying it.
static inline void table_add(htab_t table, void *item)
{
	*htab_find_slot(table, item, INSERT) = item;
}
