// drcontainers: numbered entries of one size, which never move.
#pragma once

#include "dr_api.h"

typedef enum {
	DRTABLE_MEM_REACHABLE = 1, // within 32 bits' reach of the clients and the code cache
	DRTABLE_MEM_32BIT = 2,     // in the lowest 2 GB
	DRTABLE_ALLOC_COMPACT =
		4, // fill earlier gaps, so that indexes need not follow the order of allocation
} drtable_flags_t;

#define DRTABLE_INVALID_INDEX ((ptr_uint_t)-1)

// `capacity` is room to begin with. With `synch` each call takes the table's lock. The function may be NULL.
DR_API void *drtable_create(ptr_uint_t capacity, size_t entry_size, uint flags, bool synch,
			    void (*free_entry_func)(ptr_uint_t idx, void *entry, void *user_data));
DR_API void drtable_destroy(void *tab, void *user_data);

// Zeroed neighbours, or NULL. `idx_ptr` may be NULL.
DR_API void *drtable_alloc(void *tab, ptr_uint_t num_entries, ptr_uint_t *idx_ptr);
DR_API void *drtable_get_entry(void *tab, ptr_uint_t idx);
DR_API ptr_uint_t drtable_get_index(void *tab, void *ptr);
DR_API ptr_uint_t drtable_num_entries(void *tab);
// In the order of indexes, until the function returns false.
DR_API void drtable_iterate(void *tab, void *iter_data,
			    bool (*iter_func)(ptr_uint_t id, void *entry, void *iter_data));
// Writes the entries' bytes, and returns how many entries that was.
DR_API ptr_uint_t drtable_dump_entries(void *tab, file_t log);

DR_API void drtable_lock(void *tab);
DR_API void drtable_unlock(void *tab);
