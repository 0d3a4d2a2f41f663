// The table of cells. Hits read it without its lock, so a cell's size is set last and cleared first.
#include <linux/uio.h>

#include "agent/core/triggers.h"
#include "agent/watch/internal.h"

#define HIGHEST_ADDRESS 0x7ffffffff000ULL

struct cell *cells;
uint32_t cell_count;
static uint64_t in_use[CELL_LIMIT / 64];
static uint32_t lock;

static bool sees_reads(uint32_t trigger, enum cell_role role)
{
	enum trigger_kind kind = trigger_numbered(trigger)->kind;
	return role == CELL_TARGET && (kind == TRIGGER_READ || kind == TRIGGER_ACCESS);
}

// A slot does not see the kernel's reads, which cost a tenth of its trap.
bool watch_read(struct thread *thread, void *to, struct range range)
{
	struct iovec local = { to, range.size }, remote = { (void *)range.start, range.size };
	return (slots_count(range, false) && SYS(process_vm_readv, thread->view.context.tid, (uint64_t)&local,
						 1, (uint64_t)&remote, 1) == (int64_t)range.size) ||
	       safe_copy(to, remote.iov_base, range.size);
}

struct query {
	uint32_t trigger;
	enum cell_role role;
	struct range range;
	struct cell *found;
};

static void match(struct cell *cell, void *user)
{
	struct query *query = user;
	if (cell->trigger == query->trigger && cell->role == query->role &&
	    cell->range.start == query->range.start &&
	    (!query->range.size || cell->range.size == query->range.size))
		query->found = cell;
}

struct cell *cell_find(uint32_t trigger, enum cell_role role, struct range range)
{
	struct query query = { trigger, role, range, NULL };
	index_search((struct range){ range.start, 1 }, match, &query);
	return query.found;
}

static void include(struct cell *cell, void *user)
{
	struct cell_set *set = user;
	uint32_t index = (uint32_t)(cell - cells), word = index / 64;
	set->words[word] |= 1ULL << index % 64;
	set->first = word < set->first ? word : set->first;
	set->end = word < set->end ? set->end : word + 1;
}

void cells_gather(struct cell_set *set, struct range range)
{
	while (set->first < set->end)
		set->words[set->first++] = 0;
	set->first = UINT32_MAX;
	set->end = 0;
	index_search(range, include, set);
}

struct cell *cells_take(struct cell_set *set)
{
	for (; set->first < set->end; set->first++) {
		uint64_t word = set->words[set->first];
		set->words[set->first] = word & (word - 1);
		if (word)
			return &cells[set->first * 64 + (uint32_t)__builtin_ctzll(word)];
	}
	return NULL;
}

static uint32_t first_free(void)
{
	for (uint32_t word = 0; word < CELL_LIMIT / 64; word++)
		if (~in_use[word])
			return word * 64 + (uint32_t)__builtin_ctzll(~in_use[word]);
	return CELL_LIMIT;
}

static void release(struct cell *cell)
{
	struct range range = cell->range;
	uint32_t index = (uint32_t)(cell - cells);
	__atomic_store_n(&cell->range.size, 0, __ATOMIC_RELEASE);
	index_remove(index, range);
	in_use[index / 64] &= ~(1ULL << index % 64);
}

static const char *add(struct thread *thread, uint32_t trigger, enum cell_role role, struct range range)
{
	if (range.start < PAGE_BYTES || range.start > HIGHEST_ADDRESS - range.size)
		return "this is no address that a program can use, so it cannot be watched";
	if (!cells && !(cells = map_memory(CELL_LIMIT * sizeof(*cells))))
		return "the process has no memory for a watch";
	if (cell_find(trigger, role, range))
		return NULL;
	uint32_t index = first_free();
	if (index == CELL_LIMIT)
		return "a process can have at most 16384 watches; clear those that are done with";
	// Marked first, so that no fork leaves a cell both free and in the index.
	in_use[index / 64] |= 1ULL << index % 64;
	if (!index_add(index, range))
		return "the process has no memory for a watch";
	struct cell *cell = &cells[index];
	*cell = (struct cell){ { range.start, 0 }, trigger, role, { 0 } };
	watch_read(
		thread, cell->bytes,
		(struct range){ range.start, range.size < WATCH_KEPT_BYTES ? range.size : WATCH_KEPT_BYTES });
	__atomic_store_n(&cell->range.size, range.size, __ATOMIC_RELEASE);
	cell_count = index < cell_count ? cell_count : index + 1;
	const char *failure = (agent.script->watches_pages ? pages_add : slots_add)(
		thread, range, sees_reads(trigger, role));
	if (failure)
		release(cell);
	return failure;
}

const char *cell_add(struct thread *thread, uint32_t trigger, enum cell_role role, struct range range)
{
	watch_lock(&lock);
	const char *failure = add(thread, trigger, role, range);
	watch_unlock(&lock);
	return failure;
}

void cell_remove(struct thread *thread, struct cell *cell, struct range range)
{
	watch_lock(&lock);
	// Another thread may have been first.
	if (range.size && cell->range.start == range.start && cell->range.size == range.size) {
		release(cell);
		if (agent.script->watches_pages)
			pages_remove(range, sees_reads(cell->trigger, cell->role));
		else
			slots_remove(thread, range, sees_reads(cell->trigger, cell->role));
	}
	watch_unlock(&lock);
}

void cells_after_fork(struct thread *thread)
{
	lock = 0;
	pages_after_fork();
	slots_after_fork(thread);
}

void cells_forget(void)
{
	pages_forget();
	slots_forget();
	index_forget();
	memset(in_use, 0, sizeof(in_use));
	if (cells)
		SYS(munmap, (uint64_t)cells, CELL_LIMIT * sizeof(*cells));
	cells = NULL;
	cell_count = lock = 0;
}
