#include "client/cache/store/store.h"

#include <sys/mman.h>

#include "client/boot/raw.h"
#include "client/cache/store/pieces.h"
#include "client/cache/store/stops.h"
#include "client/host/core/lock.h"

// Between two looks at the limit a store grows by less than this.
enum { SLACK_BYTES = 4 << 20 };

_Static_assert(sizeof(struct tables) % HUGE_PAGE_BYTES == 0, "the tables fill huge pages");

static struct store *stores, *shared, *spare;
// By block. A block's page is zeroed for each new thread.
static struct cache_thread *threads[SHARD_LIMIT];
static uint32_t thread_count, mapped_count;

static uint64_t records_bytes(void)
{
	return ROUND_UP(cache_options.cache_size + SLACK_BYTES, HUGE_PAGE_BYTES);
}

static void clear_table(struct store *store, enum way way, unsigned return_table)
{
	void *slots = table_slot(store, (struct place){ 0, way }, return_table);
	size_t count = TABLE_SLOTS;
	__asm__ volatile("rep stosq"
			 : "+D"(slots), "+c"(count)
			 : "a"(table_filler(way, return_table))
			 : "memory");
}

static void clear(struct store *store)
{
	clear_table(store, WAY_JUMP, 0);
	clear_table(store, WAY_CALL_INDIRECT, 0);
	for (unsigned i = 0; i < return_table_count(); i++)
		clear_table(store, WAY_RETURN, i);
	store->used = sizeof(*store);
}

static size_t tables_bytes(void)
{
	return offsetof(struct tables, returns) + sizeof(void *[TABLE_SLOTS]) * return_table_count();
}

// A thread's own store seldom fills a huge page.
static bool add_spare(void)
{
	struct store *store = cache_options.thread_private
				      ? map_sparse(records_bytes())
				      : map_tables(records_bytes(), 0, PROT_READ | PROT_WRITE);
	if (!store)
		return false;
	store->tables = map_tables(tables_bytes(), 1, PROT_READ | PROT_WRITE);
	if (!store->tables) {
		RAW(munmap, store, records_bytes());
		return false;
	}
	store->next = spare;
	spare = store;
	mapped_count++;
	return true;
}

bool stores_prepare(uint32_t thread_total)
{
	if (!cache_options.thread_private)
		return true;
	host_lock();
	while (mapped_count < thread_total && add_spare())
		continue;
	bool has_enough = mapped_count >= thread_total;
	host_unlock();
	return has_enough;
}

void stores_unmap(void)
{
	for (struct store *store; (store = spare); mapped_count--) {
		spare = store->next;
		RAW(munmap, store->tables, tables_bytes());
		RAW(munmap, store, records_bytes());
	}
}

static struct store *create(struct cache_thread *owner)
{
	stores_collect();
	if (!spare && !add_spare())
		cache_give_up("there is no memory for another code cache: try a smaller -cache_size", 0);
	struct store *store = spare;
	spare = store->next;
	clear(store);
	store->is_retired = false;
	store->owner = owner;
	store->next = stores;
	stores = store;
	return store;
}

static void zero(void *start, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(0) : "memory");
}

// Its memory stays mapped, since a thread may be about to see that it is retired.
static void recycle(struct store *store)
{
	zones_release(store);
	zero(store->tables->buckets, sizeof(store->tables->buckets));
	zero(&store->bytes, store->used - offsetof(struct store, bytes));
	store->next = spare;
	spare = store;
}

static void enlist(struct cache_thread *thread)
{
	uint32_t number = host.agent->block_number(thread_view(host_of(thread))->self);
	host_lock();
	threads[number] = thread;
	if (number >= thread_count)
		thread_count = number + 1;
	thread->is_listed = true;
	// Of the thread that had this block before.
	for (struct store *store = stores; store; store = store->next)
		if (store->owner == thread)
			store_retire(store);
	host_unlock();
}

struct store *store_enter(struct cache_thread *thread)
{
	if (!thread->is_listed)
		enlist(thread);
	struct store **home = cache_options.thread_private ? &thread->own : &shared;
	for (;;) {
		struct store *store = __atomic_load_n(home, __ATOMIC_ACQUIRE);
		// Either stores_collect() sees this, or this sees that the store has been retired.
		(void)__atomic_exchange_n(&thread->inside, store, __ATOMIC_SEQ_CST);
		if (store && __atomic_load_n(home, __ATOMIC_ACQUIRE) == store)
			return store;
		host_lock();
		if (!*home)
			__atomic_store_n(home, create(home == &shared ? NULL : thread), __ATOMIC_RELEASE);
		host_unlock();
	}
}

struct store *stores_first(void)
{
	return stores;
}

void store_retire(struct store *store)
{
	if (store->is_retired)
		return;
	struct store **home = store->owner ? &store->owner->own : &shared;
	if (*home == store)
		__atomic_store_n(home, NULL, __ATOMIC_SEQ_CST);
	store->is_retired = true;
	for (struct fragment *each = record_at(store, store->newest); each;
	     each = record_at(store, each->older))
		fragment_kill(store, each);
}

void stores_collect(void)
{
	for (struct store **link = &stores, *store; (store = *link);) {
		bool is_used = !store->is_retired;
		for (uint32_t i = 0; i < thread_count && !is_used; i++)
			is_used =
				threads[i] && __atomic_load_n(&threads[i]->inside, __ATOMIC_SEQ_CST) == store;
		if (is_used) {
			link = &store->next;
		} else {
			*link = store->next;
			recycle(store);
		}
	}
}

void stores_forget_others(const struct cache_thread *thread)
{
	for (uint32_t i = 0; i < thread_count; i++)
		if (threads[i] && threads[i] != thread)
			store_leave(threads[i]);
	for (struct store *store = stores; store; store = store->next)
		if (!thread || (store->owner && store->owner != thread))
			store_retire(store);
	stores_collect();
}

// A quarter stays free for the stubs that retiring takes.
static bool zones_are_tight(uint64_t bytes)
{
	for (const struct zone *zone = zones; zone < zones + ZONE_COUNT; zone++)
		if (zone->size && (uint64_t)zone->free_chunks * CHUNK_BYTES < zone->size / 4 + bytes)
			return true;
	return false;
}

bool store_has_room(struct store *store, uint64_t bytes)
{
	if (store->is_retired)
		return false;
	if (!store->newest || (store->bytes + bytes < cache_options.cache_size && !zones_are_tight(bytes)))
		return true;
	if (store->bytes + bytes < cache_options.cache_size) {
		stores_collect();
		if (!zones_are_tight(bytes))
			return true;
	}
	cache_statistics.resets++;
	for (struct store *each = stores; each; each = each->next)
		store_retire(each);
	return false;
}

struct fragment *fragment_holding(uint64_t address, struct store **store_ret)
{
	const struct zone *zone = zone_holding(address);
	if (!zone)
		return NULL;
	uint64_t offset = address - (uint64_t)zone->start;
	const struct chunk *chunk = &zone->chunks[offset / CHUNK_BYTES];
	struct store *store = *store_ret = chunk->owner;
	if (!store || chunk->is_cold || zone->index[offset >> INDEX_SHIFT] >= store->used)
		return NULL;
	struct fragment *fragment = record_at(store, zone->index[offset >> INDEX_SHIFT]);
	while (fragment && (uint64_t)fragment->code > address)
		fragment = record_at(store, fragment->previous);
	return fragment && address - (uint64_t)fragment->code < fragment->size ? fragment : NULL;
}

void store_add_entry(struct store *store, struct place place, struct spot spot)
{
	ref *bucket = bucket_of(store, place.pc);
	struct entrance *entry = store_allocate(store, sizeof(*entry));
	*entry = (struct entrance){ key_of(place), (uint32_t)(spot.code - spot.fragment->code),
				    ref_of(store, spot.fragment), *bucket, spot.fragment->entries };
	spot.fragment->entries = ref_of(store, entry);
	__atomic_store_n(bucket, ref_of(store, entry), __ATOMIC_RELEASE);
}

void store_drop_entry(struct store *store, const struct entrance *entry)
{
	ref *link = bucket_of(store, entry->key >> 8);
	while (*link && *link != ref_of(store, entry))
		link = &((struct entrance *)record_at(store, *link))->next;
	if (*link)
		__atomic_store_n(link, entry->next, __ATOMIC_RELEASE);
}

void store_drop_place(struct store *store, struct place place)
{
	const struct entrance *entry = record_at(store, *bucket_of(store, place.pc));
	while (entry->key != key_of(place))
		entry = record_at(store, entry->next);
	store_drop_entry(store, entry);
}

void store_add_cover(struct store *store, struct fragment *fragment, uint64_t start, uint64_t end)
{
	for (uint64_t line = start >> LINE_SHIFT; line <= (end - 1) >> LINE_SHIFT; line++) {
		struct cover *cover = store_allocate(store, sizeof(*cover));
		*cover = (struct cover){ ref_of(store, fragment), store->lines[line % LINES], (uint32_t)start,
					 (uint32_t)end };
		store->lines[line % LINES] = ref_of(store, cover);
	}
}

#define each_cover(cover, store, pc)                                                                     \
	for (const struct cover *cover = record_at(store, (store)->lines[((pc) >> LINE_SHIFT) % LINES]); \
	     cover; cover = record_at(store, cover->next))

static bool is_open(const struct fragment *fragment)
{
	return (fragment->flags & (FRAGMENT_OPEN | FRAGMENT_DEAD)) == FRAGMENT_OPEN;
}

struct spot store_search(const struct store *store, struct place place)
{
	uint64_t pc = place.pc;
	struct spot spot = store_find(store, place);
	if (spot.fragment || place.way != WAY_DIRECT || stops_has_site(pc))
		return spot;
	each_cover(cover, store, pc)
	{
		struct fragment *fragment = record_at(store, cover->fragment);
		const uint8_t *code = pc - fragment->tag < fragment->span && is_open(fragment)
					      ? pieces_find_copy(fragment, pc)
					      : NULL;
		if (code)
			return (struct spot){ fragment, code };
	}
	return (struct spot){ 0 };
}

uint64_t store_next_start(const struct store *store, uint64_t pc)
{
	uint64_t next = UINT64_MAX;
	each_cover(cover, store, pc)
	{
		const struct fragment *fragment = record_at(store, cover->fragment);
		if (fragment->tag >= pc && fragment->tag < next && is_open(fragment) &&
		    fragment->tag >> LINE_SHIFT == pc >> LINE_SHIFT)
			next = fragment->tag;
	}
	return next;
}

struct fragment *store_find_tagged(const struct store *store, uint64_t tag, enum fragment_flags flags)
{
	each_cover(cover, store, tag)
	{
		struct fragment *fragment = record_at(store, cover->fragment);
		if (fragment->tag == tag && (fragment->flags & flags) && !(fragment->flags & FRAGMENT_DEAD))
			return fragment;
	}
	return NULL;
}
