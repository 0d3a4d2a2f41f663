// The memory that translated code lies in. One zone is near the host and its clients, and so usually near the
// libraries. The other is near the program, so that its pc-relative operands need only a new distance.
#pragma once

#include "client/cache/store/state.h"

enum { ZONE_HOST, ZONE_PROGRAM, ZONE_COUNT };
enum { CHUNK_BYTES = 32 << 10, INDEX_SHIFT = 9, HUGE_PAGE_BYTES = 2 << 20 };

struct chunk {
	struct store *owner; // or NULL
	bool is_cold;        // holds stubs and constants
};

struct zone {
	uint8_t *start;
	uint64_t size;
	struct chunk *chunks;
	uint32_t free_chunks, first_free;
	uint32_t *index; // by offset >> INDEX_SHIFT: the owner's last fragment that begins there or before
	// Jumps to the `ways_out`.
	const uint8_t *gates[WAY_CALL_INDIRECT + 1];
};

extern struct zone zones[ZONE_COUNT];

// Where translated code leaves for the dispatcher: by an exit, at WAY_DIRECT, and at a miss in each table.
// The engine sets them.
extern const char *ways_out[WAY_CALL_INDIRECT + 1];

// Room for code that is being written.
struct stream {
	uint8_t *at, *end;
};

bool zones_create(struct error *err);
// No thread may be in the cache.
void zones_unmap(void);
// Where code from this address of the program's is best put.
struct zone *zone_for(uint64_t pc);
// Makes sure that the stream has so many bytes in a row; false if the zone is full.
bool zone_supply(struct zone *zone, struct store *owner, struct stream *stream, uint64_t bytes, bool is_cold);
void zones_release(const struct store *owner);
// Zeroed memory that is quick to touch for the first time, wholly below `ceiling` if that is not 0; or NULL.
void *map_tables(uint64_t size, uint64_t ceiling, int protection);
// Zeroed memory of which little will be touched, or NULL.
void *map_sparse(uint64_t size);

static inline struct zone *zone_holding(uint64_t address)
{
	for (struct zone *zone = zones; zone < zones + ZONE_COUNT; zone++)
		if (address - (uint64_t)zone->start < zone->size)
			return zone;
	return NULL;
}

static inline bool fits_32(int64_t value)
{
	return value == (int32_t)value;
}
