// A table of structures that each begin with a uint32_t, by that number.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include <libiberty/hashtab.h> // needs size_t

#include "base/memory.h"

static inline hashval_t numbered_hash(const void *item)
{
	return *(const uint32_t *)item;
}

static inline int numbered_equal(const void *one, const void *other)
{
	return numbered_hash(one) == numbered_hash(other);
}

static inline htab_t numbered_create(void)
{
	return htab_create_alloc(7, numbered_hash, numbered_equal, NULL, allocate, free);
}

static inline void *numbered_find(htab_t table, uint32_t number)
{
	return htab_find(table, &number);
}

static inline void numbered_add(htab_t table, void *item)
{
	*htab_find_slot(table, item, INSERT) = item;
}
