#include "client/cache/store/events.h"

#include "client/cache/store/inserted.h"
#include "client/host/core/lock.h"

struct cache_wishes cache_wishes;
const struct cache_upcalls *cache_upcalls;
bool traces_are_on, traces_are_thorough;

struct deletion {
	uint64_t tag;
	void (*callback)(int id); // or NULL; the tag is then its id
};

// Threads take them one by one.
static VECTOR(struct deletion) deletions;
static size_t first;

static void make_room(void *unused)
{
	(void)unused;
	vector_reserve(&deletions, 1);
}

static void add(struct deletion deletion)
{
	if (first == deletions.count)
		first = deletions.count = 0;
	if (deletions.count == deletions.capacity)
		thread_call_freely(make_room, NULL);
	deletions.items[deletions.count++] = deletion;
}

void deletions_note(const struct fragment *fragment)
{
	if (cache_wishes.deletions)
		add((struct deletion){ fragment->tag, NULL });
}

void deletions_then(void (*callback)(int id), int id)
{
	add((struct deletion){ (uint64_t)id, callback });
}

static void report_deletions(void *unused)
{
	(void)unused;
	for (;;) {
		host_lock();
		struct deletion deletion =
			first < deletions.count ? deletions.items[first++] : (struct deletion){ 0 };
		host_unlock();
		if (deletion.callback)
			deletion.callback((int)deletion.tag);
		else if (deletion.tag)
			cache_upcalls->deleted(deletion.tag);
		else
			return;
	}
}

void deletions_report(void)
{
	if (__atomic_load_n(&first, __ATOMIC_RELAXED) != __atomic_load_n(&deletions.count, __ATOMIC_RELAXED))
		thread_call_freely(report_deletions, NULL);
}

static void report_block(void *range)
{
	void (*watch)(uint64_t, size_t) = cache_wishes.watch;
	if (watch)
		watch(((uint64_t *)range)[0], ((uint64_t *)range)[1]);
}

void blocks_report(uint64_t start, size_t size)
{
	uint64_t range[] = { start, size };
	thread_call_freely(report_block, range);
}

void cache_flush(uint64_t start, uint64_t end)
{
	host_lock();
	stores_flush(start, end);
	host_unlock();
	deletions_report();
}

void cache_unlink_all(void)
{
	host_lock();
	stores_flush(0, UINT64_MAX);
	host_unlock();
}
