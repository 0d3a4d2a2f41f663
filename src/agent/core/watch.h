// Watches. Each is a set of cells, runs of the program's bytes, which either the CPU's slots or page
// protection guard. A process's hits take turns, so a handler has the one snapshot to itself.
#pragma once

#include "agent/core/system.h"

#pragma GCC visibility push(hidden)

struct range {
	uint64_t start, size;
};

static inline bool ranges_overlap(struct range a, struct range b)
{
	return a.start < b.start + b.size && b.start < a.start + a.size;
}

// What one instruction did.
struct access {
	struct range range;
	bool is_write;
	bool is_guessed;    // it is a write if something has changed
	uint64_t more_room; // it may have written this far beyond the range
};

static inline void watch_lock(uint32_t *lock)
{
	for (unsigned round = 0; __atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE); round++)
		back_off(round);
}

static inline void watch_unlock(uint32_t *lock)
{
	__atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

// watch.c

// Every thread comes here before it runs the program's code. The first sets the watches.
void watch_begin(struct thread *thread);
// A module has come or gone.
void watch_modules_changed(struct thread *thread, bool has_gone);
void watch_after_fork(struct thread *thread);
void watch_forget(void);
// The thread's `interruption` is set for these two.
void watch_slot_hit(struct thread *thread, struct registers *registers, uint32_t slot, uint64_t address);
void watch_step_hit(struct thread *thread, struct registers *registers, const struct step *step);
// A handler's or the agent's own accesses fire nothing.
void watch_own_slot_hit(struct thread *thread, uint32_t slot);
void watch_own_step(struct thread *thread, const struct step *step);

// watch_cells.c

enum cell_role {
	CELL_INPUT,  // a condition's variable, or a pointer on the way to a variable
	CELL_TARGET, // the variable itself
};

struct cell {
	struct range range; // a size of 0 is a free cell
	uint32_t trigger;
	enum cell_role role;
	uint8_t bytes[WATCH_KEPT_BYTES]; // its first, as last seen
};

static inline size_t cell_kept_bytes(const struct cell *cell)
{
	return cell->range.size < WATCH_KEPT_BYTES ? cell->range.size : WATCH_KEPT_BYTES;
}

extern struct cell *cells;
extern uint32_t cell_count;

// Each of these takes the cells' lock. A failure is a message.
const char *cell_add(struct thread *thread, uint32_t trigger, enum cell_role role, struct range range);
void cell_remove(struct thread *thread, struct cell *cell, struct range range);
// NULL if there is none. A size of 0 stands for any.
struct cell *cell_find(uint32_t trigger, enum cell_role role, struct range range);
// Reads without setting off a slot.
bool watch_read(struct thread *thread, void *to, struct range range);
void cells_after_fork(struct thread *thread);
void cells_forget(void);

// watch_slots.c; those that change them run under the cells' lock

// False if the slot is no longer at that address.
bool slot_holds(uint32_t slot, uint64_t address, struct range *range_ret, bool *sees_reads_ret);
// How many slots the access has set off.
uint32_t slots_count(struct range range, bool is_write);
struct range slot_range(uint32_t slot);
const char *slots_add(struct thread *thread, struct range range, bool with_reads);
void slots_remove(struct thread *thread, struct range range, bool with_reads);
void slots_after_fork(struct thread *thread);
void slots_forget(void);

// watch_pages.c

const char *pages_add(struct thread *thread, struct range range, bool with_reads);
void pages_remove(struct range range, bool with_reads);
// After a fault: opens the page for one instruction. False if the fault is the program's own.
bool pages_begin_step(struct thread *thread, struct sigcontext *machine, uint64_t address);
// Also for a step that a signal cuts short.
void pages_end_step(struct thread *thread, struct sigcontext *machine);
// Ends all protection for good, if the address is on a watched page or is 0.
bool pages_give_up(uint64_t address);
void pages_after_fork(void);
void pages_forget(void);

// watch_keys.c. Where the CPU or a seccomp filter allows no keys, these do nothing.

enum opening { SHUT, OPEN_TO_READ, OPEN_TO_WRITE };

void keys_take(void);
void keys_forget(void);
// 0 if there is none.
int key_for(bool with_reads);
// For the calling thread. By default it could not even read what only its writes are watched for.
void keys_shut(void);
// For an interrupted thread, once it goes on.
void keys_set(struct sigcontext *machine, enum opening opening);

// watch_access.c. These complete the thread's `interruption`, and only one thread may be in them.

struct access access_at_slot(struct thread *thread, struct registers *registers, struct range slot,
			     bool sees_reads);
struct access access_in_step(struct thread *thread, struct registers *registers, const struct step *step,
			     uint32_t fault);
void access_forget(void);

#pragma GCC visibility pop
