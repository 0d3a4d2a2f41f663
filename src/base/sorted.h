// Arrays of records that begin with a uint64_t key, usually an address.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/vector.h"

typedef VECTOR(uint64_t) address_list;

// Stable, and several times quicker than qsort: these tables are built at every start.
void sort_by_key(void *items, size_t count, size_t size);
// How many of the sorted records have a smaller key.
size_t count_below_key(const void *items, size_t count, size_t size, uint64_t key);

void sort_without_repeats(address_list *list);

#define keyed_sort(vector) sort_by_key((vector)->items, (vector)->count, sizeof(*(vector)->items))
#define keyed_count_below(vector, key) \
	count_below_key((vector)->items, (vector)->count, sizeof(*(vector)->items), key)
