#include "client/cache/store/zones.h"

#include <sys/mman.h>

#include "client/boot/raw.h"
#include "client/cache/store/outline.h"
#include "client/host/core/heap.h"
#include "client/host/modules.h"

enum { GATE_BYTES = 16, CODE_PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC };
// Below a sanitizer's shadow, and far above the break of a program at a fixed address.
#define LOW_CEILING 0x7fe00000UL

struct zone zones[ZONE_COUNT];
const char *ways_out[WAY_CALL_INDIRECT + 1];

static int64_t map_at(uint64_t address, uint64_t size, int protection)
{
	return RAW(mmap, address, size, protection,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0), -1, 0);
}

// One fault then brings in 2 MB, and code takes few entries of the TLB.
static void ask_for_huge_pages(void *start, uint64_t size)
{
	if (!cache_options.opt_memory && size >= HUGE_PAGE_BYTES && host.agent->allows(__NR_madvise))
		RAW(madvise, start, size, MADV_HUGEPAGE);
}

void *map_tables(uint64_t size, uint64_t ceiling, int protection)
{
	enum { MOST_TRIES = 900 };
	int64_t start = ceiling ? -1 : map_at(0, size, protection);
	uint64_t end =
		(ceiling < LOW_CEILING + HUGE_PAGE_BYTES * 2 ? LOW_CEILING : ceiling) & -HUGE_PAGE_BYTES;
	for (int tries = 0; ceiling && start < 0 && tries < MOST_TRIES && end > size; tries++) {
		start = map_at(end - size, size, protection);
		end -= HUGE_PAGE_BYTES;
	}
	if (start < 0)
		return NULL;
	ask_for_huge_pages((void *)start, size);
	return (void *)start;
}

void *map_sparse(uint64_t size)
{
	int64_t start = map_at(0, size, PROT_READ | PROT_WRITE);
	return start < 0 ? NULL : (void *)start;
}

static uint64_t index_bytes(uint64_t zone_size)
{
	return (zone_size >> INDEX_SHIFT) * sizeof(*zones->index);
}

static uint64_t bookkeeping_bytes(uint64_t zone_size)
{
	return index_bytes(zone_size) + zone_size / CHUNK_BYTES * sizeof(struct chunk);
}

static void write_gates(struct zone *zone)
{
	for (size_t i = 0; i < COUNT(ways_out); i++) {
		uint8_t *gate = zone->start + i * GATE_BYTES;
		*(loose64 *)gate = 0x25ff; // jmp *0(%rip)
		*(loose64 *)(gate + 6) = (uint64_t)ways_out[i];
		zone->gates[i] = gate;
	}
}

static bool prepare(struct zone *zone, uint8_t *start, uint64_t size)
{
	uint64_t chunks = size / CHUNK_BYTES;
	int64_t tables = map_at(0, bookkeeping_bytes(size), PROT_READ | PROT_WRITE);
	if (!start || tables < 0)
		return false;
	// The first chunk is the gates'.
	*zone = (struct zone){ .start = start,
			       .size = size,
			       .chunks = (struct chunk *)(tables + index_bytes(size)),
			       .free_chunks = (uint32_t)chunks - 1,
			       .first_free = 1,
			       .index = (uint32_t *)tables };
	return true;
}

static bool reaches(const struct zone *zone, uint64_t address)
{
	// With room for the data of the module there.
	int64_t distance = (int64_t)(address - (uint64_t)zone->start);
	return fits_32(distance - (int64_t)zone->size) && fits_32(distance + (64 << 20));
}

bool zones_create(struct error *err)
{
	if (zones[ZONE_HOST].start)
		return true;
	// A full cache lasts until its last thread has left it, while the next one fills.
	uint64_t size = ROUND_UP(cache_options.cache_size * 3 / 2, HUGE_PAGE_BYTES) + 4UL * HUGE_PAGE_BYTES;
	uint8_t *near = heap_map_near(size + HUGE_PAGE_BYTES, CODE_PROTECTION);
	if (!prepare(&zones[ZONE_HOST], (uint8_t *)ROUND_UP((uint64_t)near, HUGE_PAGE_BYTES), size))
		return fail(err, "cannot map %lu MB for the code cache: try a smaller -cache_size%s",
			    size >> 20, host.was_attached ? ", or launch the program from Stylet" : "");
	RAW(munmap, near, zones[ZONE_HOST].start - near);
	RAW(munmap, zones[ZONE_HOST].start + size, near + HUGE_PAGE_BYTES - zones[ZONE_HOST].start);
	ask_for_huge_pages(zones[ZONE_HOST].start, size);

	const struct loaded_module *program = modules_program();
	if (program && !reaches(&zones[ZONE_HOST], program->start))
		prepare(&zones[ZONE_PROGRAM], map_tables(size, program->start, CODE_PROTECTION), size);
	return true;
}

void zones_unmap(void)
{
	for (struct zone *zone = zones; zone < zones + ZONE_COUNT; zone++) {
		if (!zone->start)
			continue;
		RAW(munmap, zone->start, zone->size);
		RAW(munmap, zone->index, bookkeeping_bytes(zone->size));
		*zone = (struct zone){ 0 };
	}
}

struct zone *zone_for(uint64_t pc)
{
	return &zones[zones[ZONE_PROGRAM].start && reaches(&zones[ZONE_PROGRAM], pc) ? ZONE_PROGRAM
										     : ZONE_HOST];
}

bool zone_supply(struct zone *zone, struct store *owner, struct stream *stream, uint64_t bytes, bool is_cold)
{
	if ((uint64_t)(stream->end - stream->at) >= bytes)
		return true;
	if (!zone->gates[0])
		write_gates(zone);
	uint32_t wanted = (uint32_t)((bytes + CHUNK_BYTES - 1) / CHUNK_BYTES), first = zone->first_free;
	for (uint32_t at = first; at < first + wanted; at++) {
		if (at == zone->size / CHUNK_BYTES)
			return false;
		if (zone->chunks[at].owner)
			first = at + 1;
	}
	for (uint32_t i = 0; i < wanted; i++)
		zone->chunks[first + i] = (struct chunk){ owner, is_cold };
	zone->free_chunks -= wanted;
	if (first == zone->first_free || wanted == 1)
		zone->first_free = first + wanted;
	uint8_t *start = zone->start + (uint64_t)first * CHUNK_BYTES;
	if (stream->end != start)
		stream->at = start;
	stream->end = start + (uint64_t)wanted * CHUNK_BYTES;
	return true;
}

void zones_release(const struct store *owner)
{
	for (struct zone *zone = zones; zone < zones + ZONE_COUNT; zone++) {
		for (uint32_t i = 1; i < zone->size / CHUNK_BYTES; i++) {
			if (zone->chunks[i].owner == owner) {
				zone->chunks[i].owner = NULL;
				zone->free_chunks++;
			}
		}
		zone->first_free = 1;
	}
}
