// Blocks come in sizes a quarter of a power of two apart, and a freed one waits for the next of its size.
#include "client/host/core/heap.h"

#include <stdint.h>
#include <sys/mman.h>

#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"

enum { GRAIN = 16, CLASSES = 176, REGION_BYTES = 4 << 20, MOST_REGIONS = 1024, RETURNED_FROM = 256 << 10 };

#define BELOW_BYTES (1000ULL << 20)
#define ABOVE_BYTES (900ULL << 20)
#define NEIGHBOURS_BYTES (64ULL << 20)
#define MOST_BYTES (1ULL << 44)

// Directly before a block.
struct header {
	uint64_t size;
	uint32_t class;
	uint16_t is_free;
	uint16_t is_within; // an aligned part of the block that starts `size` bytes earlier
};

static struct {
	struct lock lock;
	const void *holder; // see heap_hold()
	void *unused[CLASSES];
	uint64_t next, end, region_bytes;
	struct region {
		uint64_t address, size;
	} regions[MOST_REGIONS];
	uint32_t region_count;
	uint64_t near_cursor, second_frees;
} heap;

static bool take(void)
{
	if (lock_try(&heap.lock))
		return true;
	if (__atomic_load_n(&heap.holder, __ATOMIC_RELAXED) == thread_identity())
		return false;
	lock_wait(&heap.lock);
	return true;
}

static void release(bool was_taken)
{
	if (was_taken)
		lock_release(&heap.lock);
}

void heap_hold(void)
{
	lock_take(&heap.lock);
	heap.holder = thread_identity();
}

void heap_release(void)
{
	heap.holder = NULL;
	lock_release(&heap.lock);
}

static uint64_t anchor(void)
{
	return (uint64_t)&heap & -(uint64_t)REGION_BYTES;
}

static uint64_t map_between(uint64_t *cursor, uint64_t low, uint64_t high, size_t size, int protection)
{
	for (uint64_t at = *cursor > low ? *cursor : low, step = 64 << 10; at + size <= high;
	     at += step, step += step < (16 << 20) ? step : 0) {
		if (RAW(mmap, at, size, protection,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
			-1) == (int64_t)at) {
			*cursor = at + size;
			return at;
		}
	}
	return 0;
}

// The kernel places the program's mappings downwards from ours, so the far end of that reach stays free
// longest. Above, there is room unless the main stack is near, as it is without randomisation.
void *heap_map_near(size_t size, int protection)
{
	const uint64_t lowest_stack = 0x7ff000000000, lowest = 1 << 20;
	uint64_t low = anchor() > BELOW_BYTES + lowest ? anchor() - BELOW_BYTES : lowest;
	uint64_t cursor = __atomic_load_n(&heap.near_cursor, __ATOMIC_RELAXED), start = 0;
	size = ROUND_UP(size, PAGE_BYTES);
	for (int round = 0; round < 2 && !start; round++) {
		start = map_between(&cursor, low, anchor(), size, protection);
		if (!start && anchor() < lowest_stack)
			start = map_between(&cursor,
					    anchor() + (anchor() < BELOW_BYTES ? 8 : 1) * NEIGHBOURS_BYTES,
					    anchor() + ABOVE_BYTES, size, protection);
		cursor = start ? cursor : 0;
	}
	__atomic_store_n(&heap.near_cursor, cursor, __ATOMIC_RELAXED);
	return (void *)start;
}

bool heap_can_reach(const void *address)
{
	const uint64_t reach = INT32_MAX - PAGE_BYTES;
	return (uint64_t)address + reach > anchor() + ABOVE_BYTES &&
	       (uint64_t)address + BELOW_BYTES < anchor() + reach;
}

// Much of what is near is left for the code cache.
static bool add_region(size_t needed)
{
	const uint64_t most_near = 320 << 20;
	size_t size = heap.region_bytes / 4 > REGION_BYTES ? heap.region_bytes / 4 : REGION_BYTES;
	size = ROUND_UP(size > needed ? size : needed, PAGE_BYTES);
	if (heap.region_count == MOST_REGIONS)
		return false;
	int64_t start = heap.region_bytes + size <= most_near
				? (int64_t)heap_map_near(size, PROT_READ | PROT_WRITE)
				: 0;
	if (!start &&
	    (start = RAW(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)) < 0)
		return false;
	heap.regions[heap.region_count] = (struct region){ (uint64_t)start, size };
	__atomic_store_n(&heap.region_count, heap.region_count + 1, __ATOMIC_RELEASE);
	heap.region_bytes += size;
	heap.next = (uint64_t)start;
	heap.end = heap.next + size;
	return true;
}

static uint32_t class_of(size_t *size)
{
	if (*size <= 8 * GRAIN) {
		*size = *size ? ROUND_UP(*size, GRAIN) : GRAIN;
		return (uint32_t)(*size / GRAIN - 1);
	}
	int shift = 61 - __builtin_clzll(*size - 1);
	uint64_t quarters = ((*size - 1) >> shift) + 1;
	*size = quarters << shift;
	return (uint32_t)(8 + (shift - 5) * 4 + (quarters - 5));
}

static struct header *header_of(const void *block)
{
	return (struct header *)block - 1;
}

static void *take_block(size_t size, bool *is_zero_ret)
{
	if (size > MOST_BYTES)
		return NULL;
	uint32_t class = class_of(&size);
	bool was_taken = take();
	void *block = heap.unused[class];
	*is_zero_ret = !block;
	if (block) {
		heap.unused[class] = *(void **)block;
		header_of(block)->is_free = false;
	} else if (heap.end - heap.next >= size + sizeof(struct header) ||
		   add_region(size + sizeof(struct header))) {
		struct header *header = (struct header *)heap.next;
		*header = (struct header){ .size = size, .class = class };
		block = header + 1;
		heap.next += sizeof(*header) + size;
	}
	release(was_taken);
	return block;
}

void *heap_allocate(size_t size)
{
	bool is_zero;
	return take_block(size, &is_zero);
}

void *heap_allocate_zeroed(size_t count, size_t size)
{
	bool is_zero = true;
	void *block = __builtin_mul_overflow(count, size, &size) ? NULL : take_block(size, &is_zero),
	     *to = block;
	if (block && !is_zero)
		__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
	return block;
}

void *heap_allocate_aligned(size_t alignment, size_t size)
{
	if (alignment <= GRAIN)
		return heap_allocate(size);
	char *whole = size > MOST_BYTES || alignment > MOST_BYTES ? NULL : heap_allocate(size + alignment);
	if (!whole)
		return NULL;
	char *block = (char *)(((uint64_t)whole + alignment) & -alignment);
	*header_of(block) = (struct header){ .size = (uint64_t)(block - whole), .is_within = true };
	return block;
}

size_t heap_size_of(const void *block)
{
	const struct header *header = header_of(block);
	return header->is_within ? header_of((const char *)block - header->size)->size - header->size
				 : header->size;
}

void heap_free(void *block)
{
	if (!block)
		return;
	if (header_of(block)->is_within)
		block = (char *)block - header_of(block)->size;
	struct header *header = header_of(block);
	// The block would be handed out twice, perhaps once to the host itself.
	if (header->is_free) {
		__atomic_fetch_add(&heap.second_frees, 1, __ATOMIC_RELAXED);
		return;
	}
	header->is_free = true;
	uint64_t first_page = ROUND_UP((uint64_t)block, PAGE_BYTES);
	if (header->size >= RETURNED_FROM && !host.is_confined)
		RAW(madvise, first_page, ((uint64_t)block + header->size - first_page) & -PAGE_BYTES,
		    MADV_DONTNEED);
	// A damaged header faults here, and not under the lock.
	void **unused = &heap.unused[header->class % CLASSES];
	*(void *volatile *)block = NULL;
	bool was_taken = take();
	*(void **)block = *unused;
	*unused = block;
	release(was_taken);
}

void *heap_reallocate(void *block, size_t size)
{
	size_t old_size = block ? heap_size_of(block) : 0;
	if (block && size <= old_size)
		return block;
	void *grown = heap_allocate(size);
	if (grown) {
		copy_plainly(grown, block, old_size);
		heap_free(block);
	}
	return grown;
}

bool heap_owns(const void *address)
{
	for (uint32_t i = __atomic_load_n(&heap.region_count, __ATOMIC_ACQUIRE); i--;)
		if ((uint64_t)address - heap.regions[i].address < heap.regions[i].size)
			return true;
	return false;
}

uint64_t heap_second_frees(void)
{
	return __atomic_load_n(&heap.second_frees, __ATOMIC_RELAXED);
}
