// Calls mostly end in the reverse order of their starts, on the thread that made them, and a stack in each
// thread serves those. Whatever else happens (deep recursion, longjmp, exceptions, coroutines) leaves records
// in the way, and they are parked in one table for the process. Nothing says whether a parked call is
// abandoned or only suspended, so it stays until it returns or a newer call with the same frame and return
// address is parked.
#include "agent/returns/calls.h"

#include "agent/core/system.h"

enum { BUCKETS_A_CHUNK = 1 << 14, FEWEST_BUCKETS = 1 << 16, CHUNK_BYTES = 1 << 20, MOST_CHUNKS = 128 };

struct parked_call {
	struct parked_call *next;
	const struct thread *owner;
	struct call_record record;
	uint8_t pouch[];
};

static struct {
	struct parked_call **buckets;
	struct parked_call *unused[(POUCH_MOST_BYTES + sizeof(struct call_record)) / 8 + 1]; // by size
	uint8_t *chunks[MOST_CHUNKS];
	uint32_t bucket_count, chunk_count, chunk_room;
} parking;

static size_t pouch_size(const struct call_record *record)
{
	return record->size - sizeof(*record);
}

// Neighbouring frames get neighbouring buckets, so that deep recursion goes through the table in order.
static struct parked_call **bucket_of(uint64_t frame)
{
	uint64_t hash = frame / 16 + ((frame >> 12) * 0x9e3779b97f4a7c15ULL >> 32);
	return &parking.buckets[hash & (parking.bucket_count - 1)];
}

// Calls with the same frame stay in order, newest first. Without memory for it, the old table serves on.
static void resize_table(uint32_t count)
{
	struct parked_call **old = parking.buckets, **buckets = map_memory(count * sizeof(*buckets));
	uint32_t old_count = parking.bucket_count;
	if (!buckets)
		return;
	parking.buckets = buckets;
	parking.bucket_count = count;
	if (!old)
		return;
	for (uint32_t i = 0; i < old_count; i++) {
		for (struct parked_call *call = old[i], *next; call; call = next) {
			struct parked_call **link = bucket_of(call->record.frame);
			while (*link)
				link = &(*link)->next;
			next = call->next;
			call->next = NULL;
			*link = call;
		}
	}
	SYS(munmap, (uint64_t)old, old_count * sizeof(*old));
}

static struct parked_call *allocate_parked(const struct call_record *record)
{
	struct parked_call *call = parking.unused[record->size / 8];
	if (call) {
		parking.unused[record->size / 8] = call->next;
		return call;
	}
	size_t size = sizeof(*call) + pouch_size(record);
	if (parking.chunk_room < size) {
		uint8_t *chunk = parking.chunk_count < MOST_CHUNKS ? map_memory(CHUNK_BYTES) : NULL;
		if (!chunk)
			return NULL;
		parking.chunks[parking.chunk_count++] = chunk;
		parking.chunk_room = CHUNK_BYTES;
		if (parking.chunk_count * BUCKETS_A_CHUNK > parking.bucket_count)
			resize_table(parking.bucket_count * 2);
	}
	parking.chunk_room -= size;
	return (struct parked_call *)(parking.chunks[parking.chunk_count - 1] + parking.chunk_room);
}

static void unpark(struct parked_call **link)
{
	struct parked_call *call = *link;
	*link = call->next;
	call->next = parking.unused[call->record.size / 8];
	parking.unused[call->record.size / 8] = call;
}

static struct parked_call **next_match(struct parked_call **link, uint64_t frame, uint64_t return_address,
				       uint32_t site)
{
	while (*link && !call_matches(&(*link)->record, frame, return_address, site))
		link = &(*link)->next;
	return link;
}

// A call that is not part of a chain proves that earlier ones in its place were abandoned.
static void forget_superseded(const struct call_record *record)
{
	uint32_t site = record->kind == CALL_PLAIN ? record->site : ANY_CHAINED_SITE;
	struct parked_call **link = bucket_of(record->frame);
	while (record->kind != CALL_CHAINED &&
	       *(link = next_match(link, record->frame, record->return_address, site)))
		unpark(link);
}

static void park(const struct thread *thread, const struct call_record *record)
{
	struct parked_call *call = NULL;
	if (!parking.buckets)
		resize_table(FEWEST_BUCKETS);
	if (parking.buckets) {
		forget_superseded(record);
		call = allocate_parked(record);
	}
	if (!call) {
		count_loss(LOSS_CALL_RECORDS);
		return;
	}
	struct parked_call **bucket = bucket_of(record->frame);
	*call = (struct parked_call){ .next = *bucket, .owner = thread, .record = *record };
	memcpy(call->pouch, (const uint8_t *)record - pouch_size(record), pouch_size(record));
	*bucket = call;
}

// Oldest first. Records can be walked only from the top, so a first pass notes where they end.
static void park_all(struct thread *thread)
{
	uint16_t ends[CALL_STACK_BYTES / sizeof(struct call_record)];
	uint8_t *floor = block_of(thread)->calls;
	size_t count = 0;
	for (uint8_t *end = thread->view.calls_top; end > floor; end -= ((struct call_record *)end - 1)->size)
		ends[count++] = (uint16_t)(end - floor);
	while (count--) {
		const struct call_record *record = (struct call_record *)(floor + ends[count]) - 1;
		if (record->frame)
			park(thread, record);
	}
	thread->view.calls_top = floor;
}

void calls_spill(struct thread *thread)
{
	agent_lock();
	park_all(thread);
	agent_unlock();
}

static void bring(struct thread *thread, const struct call_record *record, const void *pouch)
{
	memcpy(thread->view.calls_top, pouch, pouch_size(record));
	calls_push(thread, pouch_size(record), *record);
}

// A coroutine has come from another thread. That one goes on pushing and popping, so its records cannot be
// walked; but the wanted one stays put, as getting past it takes the lock.
static bool take_from_others(struct thread *thread, uint64_t frame, uint64_t return_address, uint32_t site)
{
	for (uint32_t i = 0; i < agent.block_count; i++) {
		struct block *block = agent_blocks[i];
		uint8_t *end = __atomic_load_n(&block->head.thread.view.calls_top, __ATOMIC_ACQUIRE);
		for (; agent.block_taken[i] && end >= block->calls + sizeof(struct call_record); end -= 8) {
			struct call_record *record = (struct call_record *)end - 1;
			if (!call_matches(record, frame, return_address, site) ||
			    record->size < sizeof(*record) || record->size > end - block->calls)
				continue;
			bring(thread, record, end - record->size);
			record->frame = 0;
			return true;
		}
	}
	return false;
}

bool calls_find(struct thread *thread, uint64_t frame, uint64_t return_address, uint32_t site)
{
	if (call_matches(calls_top(thread), frame, return_address, site))
		return true;
	agent_lock();
	park_all(thread);
	struct parked_call **link =
		parking.buckets ? next_match(bucket_of(frame), frame, return_address, site) : NULL;
	struct parked_call *parked = link ? *link : NULL;
	// What is still on a thread's stack is newer than anything that thread has parked.
	bool found =
		(!parked || parked->owner != thread) && take_from_others(thread, frame, return_address, site);
	if (!found && parked) {
		bring(thread, &parked->record, parked->pouch);
		unpark(link);
		found = true;
	}
	agent_unlock();
	if (!found)
		count_loss(LOSS_NO_ENTRY);
	return found;
}

void *calls_reserve(struct thread *thread, uint32_t pouch_bytes)
{
	if (thread->view.calls_top + pouch_bytes + sizeof(struct call_record) > thread->view.calls_limit)
		calls_spill(thread);
	return thread->view.calls_top;
}

void calls_push(struct thread *thread, uint32_t pouch_bytes, struct call_record record)
{
	struct call_record *place = (struct call_record *)(thread->view.calls_top + pouch_bytes);
	record.size = (uint16_t)(pouch_bytes + sizeof(record));
	*place = record;
	__atomic_store_n(&thread->view.calls_top, (uint8_t *)(place + 1), __ATOMIC_RELEASE);
}

void *calls_pop(struct thread *thread)
{
	return thread->view.calls_top -= calls_top(thread)->size;
}

void calls_inherit(struct thread *child, struct thread *parent)
{
	size_t size = (size_t)(parent->view.calls_top - block_of(parent)->calls);
	memcpy(block_of(child)->calls, block_of(parent)->calls, size);
	child->view.calls_top = block_of(child)->calls + size;
}

void calls_visit(void (*visit)(const struct call_record *record))
{
	for (uint32_t i = 0; i < agent.block_count; i++) {
		const struct block *block = agent_blocks[i];
		for (const uint8_t *end = block->head.thread.view.calls_top; end > block->calls;
		     end -= ((const struct call_record *)end - 1)->size)
			visit((const struct call_record *)end - 1);
	}
	for (uint32_t i = 0; i < parking.bucket_count; i++)
		for (const struct parked_call *call = parking.buckets[i]; call; call = call->next)
			visit(&call->record);
}

void calls_release(void)
{
	if (!parking.buckets)
		return;
	SYS(munmap, (uint64_t)parking.buckets, parking.bucket_count * sizeof(*parking.buckets));
	for (uint32_t i = 0; i < parking.chunk_count; i++)
		SYS(munmap, (uint64_t)parking.chunks[i], CHUNK_BYTES);
	memset(&parking, 0, sizeof(parking));
}
