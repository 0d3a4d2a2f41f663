// The table of cells. Hits read it without its lock, so a cell's size is set last and cleared first.
#include <linux/uio.h>

#include "agent/core/triggers.h"
#include "agent/watch/internal.h"

enum { CELL_LIMIT = 16384 };
#define HIGHEST_ADDRESS 0x7ffffffff000ULL

struct cell *cells;
uint32_t cell_count;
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

struct cell *cell_find(uint32_t trigger, enum cell_role role, struct range range)
{
	for (uint32_t i = 0; i < cell_count; i++) {
		struct cell *cell = &cells[i];
		if (cell->range.size && cell->trigger == trigger && cell->role == role &&
		    cell->range.start == range.start && (!range.size || cell->range.size == range.size))
			return cell;
	}
	return NULL;
}

static const char *add(struct thread *thread, uint32_t trigger, enum cell_role role, struct range range)
{
	if (range.start < PAGE_BYTES || range.start > HIGHEST_ADDRESS - range.size)
		return "this is no address that a program can use, so it cannot be watched";
	if (!cells && !(cells = map_memory(CELL_LIMIT * sizeof(*cells))))
		return "the process has no memory for a watch";
	if (cell_find(trigger, role, range))
		return NULL;
	uint32_t index = 0;
	while (index < cell_count && cells[index].range.size)
		index++;
	if (index == CELL_LIMIT)
		return "a process can have at most 16384 watches; clear those that are done with";
	struct cell *cell = &cells[index];
	*cell = (struct cell){ { range.start, 0 }, trigger, role, { 0 } };
	watch_read(
		thread, cell->bytes,
		(struct range){ range.start, range.size < WATCH_KEPT_BYTES ? range.size : WATCH_KEPT_BYTES });
	__atomic_store_n(&cell->range.size, range.size, __ATOMIC_RELEASE);
	cell_count += index == cell_count;
	const char *failure = (agent.script->watches_pages ? pages_add : slots_add)(
		thread, range, sees_reads(trigger, role));
	if (failure)
		cell->range.size = 0;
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
		__atomic_store_n(&cell->range.size, 0, __ATOMIC_RELEASE);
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
	if (cells)
		SYS(munmap, (uint64_t)cells, CELL_LIMIT * sizeof(*cells));
	cells = NULL;
	cell_count = lock = 0;
}
