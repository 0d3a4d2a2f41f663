// Branches between fragments, which change while other threads run them.
#include "client/cache/store/events.h"
#include "client/cache/store/outline.h"
#include "client/cache/store/store.h"

enum { FAR_JUMP_BYTES = 14 };

uint64_t flush_count;

static struct flush {
	uint64_t start, end;
	const void *thread;
} recent_flushes[32];

uint8_t *store_cold_room(struct store *store, struct zone *zone, unsigned bytes)
{
	struct stream *cold = &store->in[zone - zones].cold;
	if (!zone_supply(zone, store, cold, bytes, true))
		cache_give_up("the code cache is full, and threads will not leave it: raise -cache_size", 0);
	store->bytes += bytes;
	cold->at += bytes;
	return cold->at - bytes;
}

// The writer has kept these bytes within a cache line, so one store changes them for all threads at once. A
// jump to the next instruction becomes a nop.
static void aim(const struct exit *exit, const uint8_t *target)
{
	uint8_t *end = exit_end(exit), *start = end - 5;
	uint64_t distance = (uint32_t)(target - end);
	if (!exit->is_jmp) {
		*(volatile loose32 *)(end - 4) = (uint32_t)distance;
		return;
	}
	uint64_t bytes = distance ? 0xe9 | distance << 8 : 0x441f0f, mask = (1UL << 40) - 1;
	unsigned back = (uint64_t)start % CACHE_LINE > CACHE_LINE - 8 ? 3 : 0;
	volatile loose64 *word = (loose64 *)(start - back);
	*word = (*word & ~(mask << 8 * back)) | bytes << 8 * back;
}

void exit_link(struct store *store, struct exit *exit, struct spot target)
{
	if (exit->is_linked || (target.fragment->flags & FRAGMENT_DEAD) ||
	    is_counted(target.fragment, exit->way))
		return;
	if (!fits_32(target.code - exit_end(exit))) {
		uint8_t *far = store_cold_room(store, &zones[exit->zone], FAR_JUMP_BYTES);
		*(loose64 *)far = 0x25ff; // jmp *0(%rip)
		*(loose64 *)(far + 6) = (uint64_t)target.code;
		target.code = far;
	}
	exit->is_linked = true;
	exit->next = target.fragment->incoming;
	target.fragment->incoming = ref_of(store, exit);
	aim(exit, target.code);
}

void exit_unlink(struct store *store, struct exit *exit)
{
	struct zone *zone = &zones[exit->zone];
	uint8_t *stub = store_cold_room(store, zone, STUB_BYTES);
	*(loose64 *)stub = 0x2504c765 | (uint64_t)AT_CAUSE << 32; // movl $exit, %gs:cause
	*(loose32 *)(stub + 8) = ref_of(store, exit);
	stub[12] = 0xe9; // jmp gate
	*(loose32 *)(stub + 13) = (uint32_t)(zone->gates[WAY_DIRECT] - (stub + STUB_BYTES));
	exit->is_linked = false;
	aim(exit, stub);
}

static bool is_landing(enum way way)
{
	return way >= WAY_RETURN && way <= WAY_CALL_INDIRECT;
}

static void table_clear(struct store *store, struct place place, const void *landing)
{
	for (unsigned i = 0; i < (place.way == WAY_RETURN ? return_table_count() : 1); i++) {
		const void *expected = landing;
		__atomic_compare_exchange_n(table_slot(store, place, i), &expected,
					    table_filler(place.way, i), false, __ATOMIC_SEQ_CST,
					    __ATOMIC_SEQ_CST);
	}
}

void table_set(struct store *store, struct place place, unsigned return_table, struct spot landing)
{
	(void)__atomic_exchange_n(table_slot(store, place, return_table), landing.code, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&landing.fragment->flags, __ATOMIC_SEQ_CST) & FRAGMENT_DEAD)
		table_clear(store, place, landing.code);
}

static void unlink_incoming(struct store *store, struct fragment *fragment)
{
	for (struct exit *exit = record_at(store, fragment->incoming); exit;
	     exit = record_at(store, exit->next))
		exit_unlink(store, exit);
	fragment->incoming = 0;
}

// One that lives on loses only its landing.
static void drop_entries(struct store *store, struct fragment *fragment)
{
	bool is_gone = fragment->flags & FRAGMENT_DEAD;
	for (const struct entrance *entry = record_at(store, fragment->entries); entry;
	     entry = record_at(store, entry->sibling)) {
		struct place place = { entry->key >> 8, entry->key & 0xff };
		if (!is_gone &&
		    (place.pc != fragment->tag || place.way > WAY_CALL || place.way == WAY_DIRECT))
			continue;
		store_drop_entry(store, entry);
		if (is_landing(place.way))
			table_clear(store, place, fragment->code + entry->offset);
	}
}

void fragment_isolate(struct store *store, struct fragment *fragment)
{
	drop_entries(store, fragment);
	unlink_incoming(store, fragment);
}

void fragment_kill(struct store *store, struct fragment *fragment)
{
	if (fragment->flags & FRAGMENT_DEAD)
		return;
	__atomic_or_fetch(&fragment->flags, FRAGMENT_DEAD, __ATOMIC_SEQ_CST);
	fragment_isolate(store, fragment);
	if (fragment->flags & (FRAGMENT_BLOCK | FRAGMENT_TRACE))
		deletions_note(fragment);
}

static void flush_line(struct store *store, uint64_t line, uint64_t start, uint64_t end)
{
	for (ref *link = &store->lines[line % LINES]; *link;) {
		struct cover *cover = record_at(store, *link);
		struct fragment *fragment = record_at(store, cover->fragment);
		bool overlaps = (uint32_t)(cover->start - start) < end - start ||
				(uint32_t)(start - cover->start) < cover->end - cover->start;
		if (overlaps && !(fragment->flags & FRAGMENT_DEAD)) {
			fragment_kill(store, fragment);
			cache_statistics.flushed++;
		}
		if (fragment->flags & FRAGMENT_DEAD)
			*link = cover->next;
		else
			link = &cover->next;
	}
}

void stores_flush(uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	recent_flushes[flush_count++ % COUNT(recent_flushes)] =
		(struct flush){ start, end, thread_current() };
	uint64_t first = start >> LINE_SHIFT, count = ((end - 1) >> LINE_SHIFT) - first + 1;
	for (struct store *store = stores_first(); store; store = store->next)
		for (uint64_t i = 0; i < count && i < LINES && !store->is_retired; i++)
			flush_line(store, first + i, start, end);
}

bool flushed_since(uint64_t count, uint64_t start, uint64_t end)
{
	if (flush_count - count > COUNT(recent_flushes))
		return true;
	for (; count < flush_count; count++) {
		const struct flush *flush = &recent_flushes[count % COUNT(recent_flushes)];
		if (flush->start < end && flush->end > start && flush->thread != thread_self())
			return true;
	}
	return false;
}
