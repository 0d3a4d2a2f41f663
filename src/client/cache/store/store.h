// A store holds fragments of translated code and all that is known about them. Threads share one, or have one
// each. It only grows; a full one is retired whole, and freed when its last thread has left.
#pragma once

#include "client/cache/store/zones.h"

// An offset into a store's records; 0 for none.
typedef uint32_t ref;

enum fragment_flags {
	FRAGMENT_DEAD = 1,
	FRAGMENT_OPEN = 2,  // a plain copy, which may be entered at any instruction
	FRAGMENT_BLOCK = 8, // clients have seen it, as a block
	FRAGMENT_TRACE = 16,
	FRAGMENT_HEAD = 32, // arrivals are counted, so it is not linked to; a trace's entry hides its
};

struct fragment {
	uint64_t tag; // the program's address
	uint8_t *code;
	uint32_t size;
	ref incoming, entries;
	ref previous; // in the zone's index
	ref older;    // in the store
	uint16_t span;
	uint8_t flags, arrivals;
	uint8_t landing;  // the way by which it was first reached
	uint8_t way;      // WAY_DIRECT, WAY_PAST_SITE or WAY_BARE
	uint8_t pieces[]; // see pieces.h
};

// A direct branch out of a fragment. It leads to its target, or through a stub to the dispatcher.
struct exit {
	int64_t pc : 52;
	uint64_t way : 8;
	uint64_t zone : 1;
	uint64_t is_jmp : 1; // unconditional
	uint64_t is_linked : 1;
	uint32_t end; // of its 32-bit distance, in the zone
	ref next;     // to the same fragment
};

struct entrance {
	uint64_t key;
	uint32_t offset;
	ref fragment;
	ref next, sibling; // in the bucket, and of the fragment
};

// A fragment has one for each line of the program's memory that it was made from.
struct cover {
	ref fragment, next;
	uint32_t start, end; // their low bits
};

enum { TABLE_SLOTS = 1 << 16, BUCKETS = 1 << 17, LINE_SHIFT = 7, LINES = 1 << 16, STUB_BYTES = 17 };

// In the low 2 GB, where an instruction can index it without a base register. A table is indexed by an
// address's low bits. A large program has nearly as many return addresses as that has slots, so each `ret`
// uses one of several.
struct tables {
	ref buckets[BUCKETS];
	const void *jumps[TABLE_SLOTS], *calls[TABLE_SLOTS], *returns[RETURN_TABLES][TABLE_SLOTS];
};

static inline unsigned return_table_count(void)
{
	return cache_options.thread_private || cache_options.opt_memory ? 1 : RETURN_TABLES;
}

// The one for a `ret` there. A function's entry nearly always gives the same.
static inline unsigned return_table_for(uint64_t pc)
{
	return (uint32_t)(pc >> 15) % return_table_count();
}

struct store {
	struct store *next;
	struct cache_thread *owner; // or NULL
	bool is_retired;
	struct tables *tables;
	uint64_t bytes; // towards the limit
	uint32_t used;  // of records, which follow this struct
	ref newest;
	bool keeps_unlinked; // in the list below, while many fragments are made at once
	ref unlinked;
	struct {
		struct stream hot, cold, constants;
		const uint8_t *islands[WAY_CALL_INDIRECT + 1]; // the latest jumps to the gates for misses
	} in[ZONE_COUNT];
	ref lines[LINES];
};

// A place in a fragment.
struct spot {
	struct fragment *fragment; // or NULL
	const uint8_t *code;
};

static inline void *record_at(const struct store *store, ref record)
{
	return record ? (char *)store + record : NULL;
}

static inline ref ref_of(const struct store *store, const void *record)
{
	return (ref)((const char *)record - (const char *)store);
}

static inline void *store_allocate(struct store *store, uint32_t size)
{
	void *record = (char *)store + store->used;
	size = (size + 7) & -8;
	store->used += size;
	store->bytes += size;
	return record;
}

static inline const void **table_slot(const struct store *store, struct place place, unsigned return_table)
{
	struct tables *tables = store->tables;
	const void **table = place.way == WAY_JUMP     ? tables->jumps
			     : place.way == WAY_RETURN ? tables->returns[return_table]
						       : tables->calls;
	return &table[place.pc % TABLE_SLOTS];
}

// What an empty slot holds.
static inline const void *table_filler(enum way way, unsigned return_table)
{
	return ways_out[way] + (way == WAY_RETURN ? return_table : 0);
}

static inline uint64_t key_of(struct place place)
{
	return place.pc << 8 | place.way;
}

static inline ref *bucket_of(const struct store *store, uint64_t pc)
{
	return &store->tables->buckets[(pc >> 4) % BUCKETS];
}

// Whether the dispatcher must see each arrival.
static inline bool is_counted(const struct fragment *fragment, enum way way)
{
	return (fragment->flags & FRAGMENT_HEAD) && way == WAY_DIRECT;
}

// Needs no lock.
static inline struct spot store_find(const struct store *store, struct place place)
{
	const struct entrance *entry =
		record_at(store, __atomic_load_n(bucket_of(store, place.pc), __ATOMIC_ACQUIRE));
	for (; entry; entry = record_at(store, entry->next)) {
		if (entry->key == key_of(place) && place.pc >> 56 == 0) {
			struct fragment *fragment = record_at(store, entry->fragment);
			return (struct spot){ fragment, fragment->code + entry->offset };
		}
	}
	return (struct spot){ 0 };
}

// store.c. All but the first two need host_lock().

// The thread's store, which lasts until it leaves.
struct store *store_enter(struct cache_thread *thread);
// The fragment that holds an address in a zone, or NULL.
struct fragment *fragment_holding(uint64_t address, struct store **store_ret);

static inline void store_leave(struct cache_thread *thread)
{
	__atomic_store_n(&thread->inside, NULL, __ATOMIC_RELEASE);
}

// The first of all, retired ones too.
struct store *stores_first(void);
// False if the store has had to be retired, or had been.
bool store_has_room(struct store *store, uint64_t bytes);
void store_retire(struct store *store);
// Frees the retired stores that no thread is in.
void stores_collect(void);
// Makes sure that so many threads can each get a store, since one that is running cannot be refused.
bool stores_prepare(uint32_t thread_total);
// Those that are free. No thread may be in the cache.
void stores_unmap(void);
// Only the calling thread is left in the process, or none is in the cache.
void stores_forget_others(const struct cache_thread *thread);

void store_add_entry(struct store *store, struct place place, struct spot spot);
void store_drop_entry(struct store *store, const struct entrance *entry);
// The one that store_find() finds.
void store_drop_place(struct store *store, struct place place);
void store_add_cover(struct store *store, struct fragment *fragment, uint64_t start, uint64_t end);
// As store_find(), but also finds an instruction in the middle of an open fragment.
struct spot store_search(const struct store *store, struct place place);
// The live fragment that starts there and has one of these flags, or NULL.
struct fragment *store_find_tagged(const struct store *store, uint64_t tag, enum fragment_flags flags);
// The first open fragment that starts in the same line, at or after `pc`; or UINT64_MAX.
uint64_t store_next_start(const struct store *store, uint64_t pc);

// links.c, under host_lock().

// Takes cold room in the zone.
uint8_t *store_cold_room(struct store *store, struct zone *zone, unsigned bytes);
void exit_link(struct store *store, struct exit *exit, struct spot target);
void exit_unlink(struct store *store, struct exit *exit);
// Makes arrivals come by the dispatcher again.
void fragment_isolate(struct store *store, struct fragment *fragment);
void fragment_kill(struct store *store, struct fragment *fragment);
// No thread will enter code that was made from this range. One that is in such code leaves it at the next
// branch backwards, call or return.
void stores_flush(uint64_t start, uint64_t end);
// Counts those, for work that is done without the lock.
extern uint64_t flush_count;
// Whether another thread may have flushed any of the range since that count.
bool flushed_since(uint64_t count, uint64_t start, uint64_t end);

// Needs no lock. Lets indirect branches find a landing.
void table_set(struct store *store, struct place place, unsigned return_table, struct spot landing);

static inline uint8_t *exit_end(const struct exit *exit)
{
	return zones[exit->zone].start + exit->end;
}
