// Finds cells by address. A cell's order is its size as a power of two, and it is hashed by the aligned piece
// of that size in which it starts. So a search looks at about two buckets for each order in use.
#include "agent/watch/internal.h"

enum { LEAST_ORDER = 3, ORDERS = 64, BUCKET_BITS = 15 };

// A link is 0, or 1 + an index.
static struct {
	uint16_t buckets[1 << BUCKET_BITS], next[CELL_LIMIT];
} * links;

static uint16_t counts[ORDERS];
static uint64_t orders_in_use, removals;

static unsigned order_of(uint64_t size)
{
	return size <= 1 << LEAST_ORDER ? LEAST_ORDER : 64 - (unsigned)__builtin_clzll(size - 1);
}

static uint16_t *bucket_of(unsigned order, uint64_t piece)
{
	return &links->buckets[(piece + ((uint64_t)order << 48)) * 0x9e3779b97f4a7c15ULL >>
			       (64 - BUCKET_BITS)];
}

bool index_add(uint32_t cell, struct range range)
{
	if (!links && !(links = map_memory(sizeof(*links))))
		return false;
	unsigned order = order_of(range.size);
	uint16_t *bucket = bucket_of(order, range.start >> order);
	__atomic_store_n(&links->next[cell], *bucket, __ATOMIC_RELEASE);
	__atomic_store_n(bucket, (uint16_t)(cell + 1), __ATOMIC_RELEASE);
	counts[order]++;
	__atomic_fetch_or(&orders_in_use, 1ULL << order, __ATOMIC_RELEASE);
	return true;
}

void index_remove(uint32_t cell, struct range range)
{
	unsigned order = order_of(range.size);
	uint16_t *link = bucket_of(order, range.start >> order);
	while (*link != cell + 1)
		link = &links->next[*link - 1];
	__atomic_store_n(link, links->next[cell], __ATOMIC_RELEASE);
	if (!--counts[order])
		__atomic_fetch_and(&orders_in_use, ~(1ULL << order), __ATOMIC_RELEASE);
	__atomic_fetch_add(&removals, 1, __ATOMIC_RELEASE);
}

static void visit_if_overlapping(struct cell *cell, struct range range, cell_visitor *visit, void *user)
{
	if (cell_overlaps(cell, range))
		visit(cell, user);
}

// False if it has stopped short, since to look at every cell is quicker.
static bool search_buckets(struct range range, cell_visitor *visit, void *user)
{
	uint32_t steps = cell_count;
	for (uint64_t rest = __atomic_load_n(&orders_in_use, __ATOMIC_ACQUIRE); rest; rest &= rest - 1) {
		unsigned order = (unsigned)__builtin_ctzll(rest);
		uint64_t first = range.start >> order, last = (range.start + range.size) >> order;
		for (uint64_t piece = first - (first > 0); piece <= last; piece++) {
			for (const uint16_t *link = bucket_of(order, piece);;) {
				uint16_t next = __atomic_load_n(link, __ATOMIC_ACQUIRE);
				if (!steps--)
					return false;
				if (!next)
					break;
				visit_if_overlapping(&cells[next - 1], range, visit, user);
				link = &links->next[next - 1];
			}
		}
	}
	return true;
}

void index_search(struct range range, cell_visitor *visit, void *user)
{
	// A cell that is removed and used again meanwhile may lead the search into another bucket.
	uint64_t before = __atomic_load_n(&removals, __ATOMIC_ACQUIRE);
	if (search_buckets(range, visit, user) && before == __atomic_load_n(&removals, __ATOMIC_ACQUIRE))
		return;
	for (uint32_t i = 0; i < cell_count; i++)
		visit_if_overlapping(&cells[i], range, visit, user);
}

void index_forget(void)
{
	orders_in_use = 0;
	memset(counts, 0, sizeof(counts));
	if (links)
		SYS(munmap, (uint64_t)links, sizeof(*links));
	links = NULL;
}
