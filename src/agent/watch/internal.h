// What the files of this folder share.
#pragma once

#include "agent/core/system.h"
#include "agent/watch/watch.h"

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

// hits.c

struct term {
	uint64_t value, address;
	const char *name; // NULL if it cannot be read
	uint64_t kind;    // enum term_kind
};

struct watch_state {
	struct term terms[WATCH_MOST_INPUTS];
	struct cell *cells[WATCH_MOST_INPUTS + 1]; // as last located; some are NULL
	bool has_module;
	bool was_true;
	bool is_stale; // a handler has changed one of its variables
	bool is_due;
};

// Both belong to the thread whose turn it is.
extern struct watch_state *watch_states; // by trigger
extern struct watch_view watch_view;

static inline bool watch_is_active(void)
{
	return __atomic_load_n(&agent.shared->state, __ATOMIC_ACQUIRE) == RUN_ACTIVE;
}

// snapshot.c

// Finds a watch's cells afresh, and checks its condition.
void watch_reconsider(struct thread *thread, uint32_t trigger, const struct registers *registers);
void snapshot_clear(void);

// named.c: WATCH_SET and WATCH_CLEAR

int64_t watch_set_named(struct thread *thread, uint64_t name, struct range range);
int64_t watch_clear_named(struct thread *thread, uint64_t name, uint64_t address);

// cells.c

enum { CELL_LIMIT = 16384 };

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

static inline bool cell_overlaps(const struct cell *cell, struct range range)
{
	return cell->range.size && ranges_overlap(cell->range, range);
}

struct cell_set {
	uint64_t words[CELL_LIMIT / 64];
	uint32_t first, end; // the other words are 0
};

extern struct cell *cells;
extern uint32_t cell_count;

// Each of these takes the cells' lock. A failure is a message.
const char *cell_add(struct thread *thread, uint32_t trigger, enum cell_role role, struct range range);
void cell_remove(struct thread *thread, struct cell *cell, struct range range);
// NULL if there is none. A size of 0 stands for any.
struct cell *cell_find(uint32_t trigger, enum cell_role role, struct range range);
// Replaces the set by the cells that overlap the range. A cell may have changed by the time that it is taken.
void cells_gather(struct cell_set *set, struct range range);
// Takes out the first, or gives NULL.
struct cell *cells_take(struct cell_set *set);
// Reads without setting off a slot.
bool watch_read(struct thread *thread, void *to, struct range range);
void cells_after_fork(struct thread *thread);
void cells_forget(void);

// index.c; those that change it run under the cells' lock

typedef void cell_visitor(struct cell *cell, void *user);

// False if there is no memory.
bool index_add(uint32_t cell, struct range range);
void index_remove(uint32_t cell, struct range range);
// Visits each cell that overlaps the range, perhaps more than once.
void index_search(struct range range, cell_visitor *visit, void *user);
void index_forget(void);

// slots.c; those that change them run under the cells' lock

// False if the slot is no longer at that address.
bool slot_holds(uint32_t slot, uint64_t address, struct range *range_ret, bool *sees_reads_ret);
// How many slots the access has set off.
uint32_t slots_count(struct range range, bool is_write);
struct range slot_range(uint32_t slot);
const char *slots_add(struct thread *thread, struct range range, bool with_reads);
void slots_remove(struct thread *thread, struct range range, bool with_reads);
void slots_after_fork(struct thread *thread);
void slots_forget(void);

// pages.c

const char *pages_add(struct thread *thread, struct range range, bool with_reads);
void pages_remove(struct range range, bool with_reads);
void pages_after_fork(void);
void pages_forget(void);

// keys.c. Where the CPU or a seccomp filter allows no keys, these do nothing.

enum opening { SHUT, OPEN_TO_READ, OPEN_TO_WRITE };

void keys_take(void);
void keys_forget(void);
// 0 if there is none.
int key_for(bool with_reads);
// For an interrupted thread, once it goes on.
void keys_set(struct sigcontext *machine, enum opening opening);

// access.c. These complete the thread's `interruption`, and only one thread may be in them.

struct access access_at_slot(struct thread *thread, struct registers *registers, struct range slot,
			     bool sees_reads);
struct access access_in_step(struct thread *thread, struct registers *registers, const struct step *step,
			     uint32_t fault);
void access_forget(void);

#pragma GCC visibility pop
