// Gives each access to the watches that it concerns. A process's hits take turns, so a handler has the one
// snapshot to itself.
#include "agent/watch/internal.h"

#include "agent/core/hooks.h"
#include "agent/core/threads.h"
#include "agent/core/triggers.h"

// All below belongs to the thread whose turn it is.
static uint32_t turn;
static const struct thread *holder;
static bool has_begun, is_refreshing;
static struct cell_set touched, refreshed;
struct watch_state *watch_states;
struct watch_view watch_view;

static void take_turn(struct thread *thread)
{
	watch_lock(&turn);
	holder = thread;
}

static void end_turn(void)
{
	holder = NULL;
	watch_unlock(&turn);
}

static void extend(uint8_t *bytes, uint64_t size)
{
	if (size < sizeof(uint64_t))
		memset(bytes + size, bytes[size - 1] >> 7 && !(size & (size - 1)) ? 0xff : 0,
		       sizeof(uint64_t) - size);
}

static void fire(struct thread *thread, struct cell *cell, const struct registers *registers, bool is_write)
{
	struct cell seen = *cell;
	enum trigger_kind kind = trigger_numbered(seen.trigger)->kind;
	size_t size = cell_kept_bytes(&seen);
	if (!size || (!is_write && kind == TRIGGER_WRITE))
		return;
	watch_view.address = seen.range.start;
	watch_view.length = seen.range.size;
	watch_view.is_write = is_write;
	watch_view.name = "";
	memcpy(watch_view.old, seen.bytes, size);
	if (!watch_read(thread, watch_view.value, (struct range){ seen.range.start, size }))
		memcpy(watch_view.value, seen.bytes, size);
	// What a read finds may be another thread's write, whose own hit is yet to come.
	if (is_write)
		memcpy(cell->bytes, watch_view.value, size);
	else
		memcpy(watch_view.old, watch_view.value, size);
	extend(watch_view.value, size);
	extend(watch_view.old, size);
	watch_view.has_changed = memcmp(watch_view.value, watch_view.old, size) != 0;
	snapshot_clear();
	if ((is_write && kind == TRIGGER_READ) || !gate_pass(thread))
		return;
	trigger_run(seen.trigger, trigger_numbered(seen.trigger)->body, registers);
	gate_leave(thread);
}

static bool has_changed(struct thread *thread, const struct cell *cell)
{
	uint8_t now[WATCH_KEPT_BYTES];
	size_t size = cell_kept_bytes(cell);
	return watch_read(thread, now, (struct range){ cell->range.start, size }) &&
	       memcmp(now, cell->bytes, size) != 0;
}

// What the instruction does not tell, changed values do.
static void complete(struct thread *thread, struct access *access)
{
	struct range *range = &access->range;
	struct range near = { range->start > access->more_room ? range->start - access->more_room : 0,
			      range->size + 2 * access->more_room };
	if (!access->is_guessed && !(access->is_write && access->more_room))
		return;
	cells_gather(&touched, near);
	for (const struct cell *each; (each = cells_take(&touched));) {
		struct range cell = each->range;
		if (!cell.size || !ranges_overlap(cell, near) || !has_changed(thread, each))
			continue;
		uint64_t end = range->start + range->size;
		access->is_write = true;
		if (cell.start >= end)
			range->size = cell.start + 1 - range->start;
		else if (cell.start + cell.size <= range->start)
			*range = (struct range){ cell.start + cell.size - 1,
						 end - (cell.start + cell.size - 1) };
	}
}

// In the order of the script.
static void dispatch(struct thread *thread, const struct registers *registers, struct access access)
{
	uint32_t first = UINT32_MAX, last = 0;
	cells_gather(&touched, access.range);
	for (const struct cell *cell; (cell = cells_take(&touched));) {
		uint32_t trigger = cell->trigger;
		if (!cell_overlaps(cell, access.range) || (cell->role == CELL_INPUT && !access.is_write))
			continue;
		watch_states[trigger].is_due = true;
		first = trigger < first ? trigger : first;
		last = trigger > last ? trigger : last;
	}
	for (uint32_t trigger = first; trigger <= last; trigger++) {
		if (!watch_states[trigger].is_due)
			continue;
		bool has_moved = false;
		// Afresh, since the handlers so far may have moved cells.
		cells_gather(&touched, access.range);
		for (struct cell *cell; (cell = cells_take(&touched));) {
			if (cell->trigger != trigger || !cell_overlaps(cell, access.range))
				continue;
			if (cell->role == CELL_TARGET)
				fire(thread, cell, registers, access.is_write);
			else
				has_moved = access.is_write;
		}
		watch_states[trigger].is_due = false;
		if (has_moved)
			watch_reconsider(thread, trigger, registers);
	}
}

// The controller takes what the kernel has counted beyond these for lost.
static void count_seen(uint32_t slots)
{
	__atomic_fetch_add(&agent.shared->slot_hits, slots ?: 1, __ATOMIC_RELAXED);
}

void watch_slot_hit(struct thread *thread, struct registers *registers, uint32_t slot, uint64_t address)
{
	struct range range;
	bool sees_reads;
	take_turn(thread);
	if (!slot_holds(slot, address, &range, &sees_reads) || !watch_states) {
		count_seen(1);
	} else if (!watch_is_active()) {
		count_seen(WATCH_SLOTS);
	} else if (!thread->is_blind && !thread->really_blocked) {
		struct access access = access_at_slot(thread, registers, range, sees_reads);
		complete(thread, &access);
		count_seen(slots_count(access.range, access.is_write));
		dispatch(thread, registers, access);
	}
	end_turn();
}

static bool is_near_a_cell(uint64_t address)
{
	enum { WIDEST_ACCESS = 64 };
	cells_gather(&touched, (struct range){ address - WIDEST_ACCESS, 2ULL * WIDEST_ACCESS });
	return cells_take(&touched) != NULL;
}

void watch_step_hit(struct thread *thread, struct registers *registers, const struct step *step)
{
	struct range last = { 0 };
	take_turn(thread);
	// A write comes last, and stands for a read of the same bytes. An access across two pages faults
	// twice.
	for (uint32_t i = step->count; i-- && watch_states && watch_is_active();) {
		uint64_t address = step->faults[i].address;
		if (!is_near_a_cell(address) || ranges_overlap(last, (struct range){ address, 1 }))
			continue;
		struct access access = access_in_step(thread, registers, step, i);
		complete(thread, &access);
		last = access.range;
		dispatch(thread, registers, access);
	}
	end_turn();
}

// A handler may have changed the bytes, and the next hit must not put that down to the program.
static void refresh(struct thread *thread, struct range range)
{
	bool has_turn = holder == thread;
	if (!agent.script->changes_program || !watch_states ||
	    (has_turn ? is_refreshing : __atomic_exchange_n(&turn, 1, __ATOMIC_ACQUIRE)))
		return;
	holder = thread;
	is_refreshing = true;
	cells_gather(&refreshed, range);
	for (struct cell *cell; (cell = cells_take(&refreshed));) {
		if (!cell_overlaps(cell, range) || !has_changed(thread, cell))
			continue;
		watch_read(thread, cell->bytes, (struct range){ cell->range.start, cell_kept_bytes(cell) });
		watch_states[cell->trigger].is_stale = true;
		watch_states[cell->trigger].was_true = false;
	}
	is_refreshing = false;
	if (!has_turn)
		end_turn();
}

void watch_own_slot_hit(struct thread *thread, uint32_t slot)
{
	count_seen(slots_count(slot_range(slot), true));
	refresh(thread, slot_range(slot));
}

void watch_own_step(struct thread *thread, const struct step *step)
{
	for (uint32_t i = 0; i < step->count; i++)
		if (step->faults[i].is_write)
			refresh(thread, (struct range){ step->faults[i].address, sizeof(uint64_t) });
}

static void locate_all(struct thread *thread, bool even_found)
{
	for (uint32_t i = 0; watch_states && i < agent.script->trigger_count; i++)
		if (trigger_numbered(i)->locate && (even_found || !watch_states[i].has_module))
			watch_reconsider(thread, i, &(struct registers){ 0 });
}

void watch_begin(struct thread *thread)
{
	if (!agent.script->has_watches)
		return;
	take_turn(thread);
	if (!has_begun) {
		has_begun = true;
		syscall_filter[__NR_close] = 1;
		if (agent.script->watches_pages)
			keys_take();
		watch_states = map_memory(agent.script->trigger_count * sizeof(*watch_states));
		if (!watch_states)
			count_loss(LOSS_PROCESS);
		locate_all(thread, true);
	}
	keys_shut();
	end_turn();
}

void watch_modules_changed(struct thread *thread, bool has_gone)
{
	if (!watch_states || is_idle(thread))
		return;
	take_turn(thread);
	if (has_gone)
		access_forget();
	locate_all(thread, has_gone);
	end_turn();
}

void watch_after_fork(struct thread *thread)
{
	if (!watch_states)
		return;
	is_refreshing = false;
	snapshot_clear();
	end_turn();
	cells_after_fork(thread);
}

void watch_forget(void)
{
	cells_forget();
	access_forget();
	if (watch_states)
		SYS(munmap, (uint64_t)watch_states, agent.script->trigger_count * sizeof(*watch_states));
	watch_states = NULL;
	has_begun = false;
	end_turn();
}
