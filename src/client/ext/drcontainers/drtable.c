#include "drtable.h"

#include <sys/param.h>

#include "base/vector.h"
#include "client/ext/drcontainers/guard.h"
#include "client/host/core/host.h"

enum { MOST_CHUNK_BYTES = 64 << 20 };

// Each is about as large as all before it, so they are few.
struct chunk {
	byte *entries;
	size_t first_index, count, capacity;
};

struct table {
	VECTOR(struct chunk) chunks;
	size_t entry_size, count, capacity, first_capacity;
	uint flags;
	bool synch;
	void *lock;
	void (*free_entry)(ptr_uint_t index, void *entry, void *user_data);
};

void *drtable_create(ptr_uint_t capacity, size_t entry_size, uint flags, bool synch,
		     void (*free_entry_func)(ptr_uint_t idx, void *entry, void *user_data))
{
	if (!entry_size || flags >= 2 * DRTABLE_ALLOC_COMPACT ||
	    (flags & DRTABLE_MEM_32BIT && flags & DRTABLE_MEM_REACHABLE))
		host_misuse("drtable_create: the entries have no size, or the flags are unknown or name two "
			    "places");
	struct table *table = allocate(1, sizeof(*table));
	*table = (struct table){ .entry_size = entry_size,
				 .first_capacity = capacity,
				 .flags = flags,
				 .synch = synch,
				 .lock = dr_recurlock_create(),
				 .free_entry = free_entry_func };
	return table;
}

void drtable_destroy(void *tab, void *user_data)
{
	struct table *table = tab;
	vector_each(chunk, &table->chunks) {
		for (size_t i = 0; table->free_entry && i < chunk->count; i++)
			table->free_entry(chunk->first_index + i, chunk->entries + i * table->entry_size,
					  user_data);
		dr_raw_mem_free(chunk->entries, chunk->capacity * table->entry_size);
	}
	vector_free(&table->chunks);
	dr_recurlock_destroy(table->lock);
	free(table);
}

static struct chunk *chunk_with_room(struct table *table, size_t count)
{
	vector_each(chunk, &table->chunks) {
		bool is_open = table->flags & DRTABLE_ALLOC_COMPACT ||
			       chunk->first_index + chunk->capacity == table->capacity;
		if (is_open && chunk->capacity - chunk->count >= count)
			return chunk;
	}
	size_t usual = MIN(MAX(table->capacity, table->first_capacity), MOST_CHUNK_BYTES / table->entry_size),
	       bytes;
	if (__builtin_mul_overflow(MAX(usual, count), table->entry_size, &bytes))
		return NULL;
	dr_alloc_flags_t place = table->flags & DRTABLE_MEM_32BIT       ? DR_ALLOC_LOW_2GB
				 : table->flags & DRTABLE_MEM_REACHABLE ? DR_ALLOC_CACHE_REACHABLE
									: 0;
	byte *entries = dr_custom_alloc(NULL, DR_ALLOC_NON_HEAP | place, bytes,
					DR_MEMPROT_READ | DR_MEMPROT_WRITE, NULL);
	if (!entries)
		return NULL;
	struct chunk chunk = { entries, table->capacity, 0,
			       ROUND_UP(bytes, dr_page_size()) / table->entry_size };
	table->capacity += chunk.capacity;
	return vector_push(&table->chunks, chunk);
}

void *drtable_alloc(void *tab, ptr_uint_t num_entries, ptr_uint_t *idx_ptr)
{
	struct table *table = tab;
	GUARD(table);
	struct chunk *chunk = num_entries ? chunk_with_room(table, num_entries) : NULL;
	if (idx_ptr)
		*idx_ptr = chunk ? chunk->first_index + chunk->count : DRTABLE_INVALID_INDEX;
	if (!chunk)
		return NULL;
	byte *first = chunk->entries + chunk->count * table->entry_size;
	chunk->count += num_entries;
	table->count += num_entries;
	return first;
}

void *drtable_get_entry(void *tab, ptr_uint_t idx)
{
	struct table *table = tab;
	GUARD(table);
	vector_each(chunk, &table->chunks)
		if (idx - chunk->first_index < chunk->count)
			return chunk->entries + (idx - chunk->first_index) * table->entry_size;
	return NULL;
}

ptr_uint_t drtable_get_index(void *tab, void *ptr)
{
	struct table *table = tab;
	GUARD(table);
	vector_each(chunk, &table->chunks) {
		size_t offset = (uintptr_t)ptr - (uintptr_t)chunk->entries;
		if (offset < chunk->count * table->entry_size)
			return chunk->first_index + offset / table->entry_size;
	}
	return DRTABLE_INVALID_INDEX;
}

ptr_uint_t drtable_num_entries(void *tab)
{
	struct table *table = tab;
	GUARD(table);
	return table->count;
}

void drtable_iterate(void *tab, void *iter_data,
		     bool (*iter_func)(ptr_uint_t id, void *entry, void *iter_data))
{
	struct table *table = tab;
	GUARD(table);
	// By number, as the function may allocate.
	for (size_t k = 0; k < table->chunks.count; k++) {
		struct chunk chunk = table->chunks.items[k];
		for (size_t i = 0; i < chunk.count; i++)
			if (!iter_func(chunk.first_index + i, chunk.entries + i * table->entry_size,
				       iter_data))
				return;
	}
}

ptr_uint_t drtable_dump_entries(void *tab, file_t log)
{
	struct table *table = tab;
	GUARD(table);
	size_t written = 0;
	vector_each(chunk, &table->chunks) {
		ssize_t bytes = dr_write_file(log, chunk->entries, chunk->count * table->entry_size);
		written += bytes < 0 ? 0 : (size_t)bytes / table->entry_size;
	}
	return written;
}

void drtable_lock(void *tab)
{
	dr_recurlock_lock(((struct table *)tab)->lock);
}

void drtable_unlock(void *tab)
{
	dr_recurlock_unlock(((struct table *)tab)->lock);
}
