// What a watch depends on is found by running its `locate` handler and noting what that reads. The same reads
// are the snapshot that the test and the handler then see.
#include "agent/core/watch.h"

#include "agent/core/hooks.h"
#include "agent/core/threads.h"
#include "agent/core/triggers.h"
#include "agent/runtime/calls.h"

struct term {
	uint64_t value, address;
	const char *name; // NULL if it cannot be read
};

struct snapshot {
	struct input {
		struct range range;
		uint8_t bytes[WATCH_SLOT_BYTES];
	} inputs[WATCH_MOST_INPUTS];
	struct term terms[WATCH_MOST_INPUTS];
	uint32_t input_count, term_count;
	uint64_t last_address;
	struct range target;
	bool has_module, is_full;
};

// By trigger.
static struct watch_state {
	struct term terms[WATCH_MOST_INPUTS];
	bool has_module;
	bool was_true;
	bool is_stale; // a handler has changed one of its variables
	bool is_due;
} * states;

// All below belongs to the thread whose turn it is.
static uint32_t turn;
static const struct thread *holder;
static bool has_begun, is_locating, is_refreshing;
static struct snapshot snapshot;
static struct watch_view view;
static uint32_t current; // trigger

static bool is_condition(uint32_t trigger)
{
	enum trigger_kind kind = trigger_numbered(trigger)->kind;
	return kind == TRIGGER_CONDITION || kind == TRIGGER_EDGE;
}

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

static bool is_active(void)
{
	return __atomic_load_n(&agent.shared->state, __ATOMIC_ACQUIRE) == RUN_ACTIVE;
}

// As an error in a handler does.
static void fail_run(struct thread *thread, uint32_t trigger, const char *message)
{
	struct script_context *context = &thread->view.context;
	if (!is_active())
		return;
	runtime_raise(context, message);
	context->place = trigger_numbered(trigger)->place;
	runtime_abort(context);
	runtime_stopped(context);
}

static struct input *input_at(struct range range)
{
	for (uint32_t i = 0; i < snapshot.input_count; i++) {
		struct range held = snapshot.inputs[i].range;
		if (range.start >= held.start && range.start + range.size <= held.start + held.size)
			return &snapshot.inputs[i];
	}
	return NULL;
}

static uint64_t see(struct thread *thread, struct range range)
{
	if (range.start + range.size < range.start)
		return range.start;
	struct input *input = input_at(range);
	if (!input && is_locating) {
		snapshot.is_full |= snapshot.input_count == WATCH_MOST_INPUTS;
		input = &snapshot.inputs[snapshot.input_count];
		if (snapshot.is_full || !watch_read(thread, input->bytes, range))
			return range.start;
		input->range = range;
		snapshot.input_count++;
	}
	snapshot.last_address = range.start;
	if (input)
		return (uint64_t)input->bytes + (range.start - input->range.start);
	uint64_t kept = view.length < WATCH_KEPT_BYTES ? view.length : WATCH_KEPT_BYTES;
	bool is_viewed = range.start >= view.address && range.start + range.size <= view.address + kept;
	return is_viewed ? (uint64_t)view.value + (range.start - view.address) : range.start;
}

static uint64_t see_link(struct thread *thread, struct range range)
{
	uint64_t word = 0;
	return watch_read(thread, &word, range) && word ? range.start : see(thread, range);
}

static bool is_wanted(const struct cell *cell)
{
	const struct input *input = input_at(cell->range);
	struct range found = cell->role == CELL_TARGET ? snapshot.target
			     : input                   ? input->range
						       : (struct range){ 0 };
	return found.start == cell->range.start && found.size == cell->range.size;
}

// Makes the trigger's cells those of the snapshot. Returns whether any is new.
static bool move_cells(struct thread *thread, uint32_t trigger)
{
	const char *failure = snapshot.is_full ? "this watch depends on more than 32 values" : NULL;
	bool has_new = false;
	for (uint32_t i = 0; i < cell_count; i++)
		if (cells[i].range.size && cells[i].trigger == trigger && !is_wanted(&cells[i]))
			cell_remove(thread, &cells[i], cells[i].range);
	for (uint32_t i = 0; i < snapshot.input_count && !failure; i++) {
		const struct input *input = &snapshot.inputs[i];
		struct cell *cell = cell_find(trigger, CELL_INPUT, input->range);
		if (cell)
			memcpy(cell->bytes, input->bytes, sizeof(input->bytes));
		else
			failure = cell_add(thread, trigger, CELL_INPUT, input->range);
		has_new |= !cell;
	}
	// Behind a bad pointer there is nothing to watch, until the pointer changes.
	uint8_t byte;
	if (snapshot.target.size && !failure && !cell_find(trigger, CELL_TARGET, snapshot.target) &&
	    (!snapshot.input_count || watch_read(thread, &byte, (struct range){ snapshot.target.start, 1 })))
		failure = cell_add(thread, trigger, CELL_TARGET, snapshot.target);
	if (failure)
		fail_run(thread, trigger, failure);
	return has_new && !failure;
}

// A value may change between being read and being watched, so new cells are read again.
static void locate(struct thread *thread, uint32_t trigger)
{
	enum { MOST_ROUNDS = 8 };
	view.length = 0;
	for (int round = 0; round < MOST_ROUNDS; round++) {
		snapshot.input_count = snapshot.term_count = 0;
		snapshot.target.size = 0;
		snapshot.has_module = snapshot.is_full = false;
		is_locating = true;
		trigger_run(trigger, trigger_numbered(trigger)->locate, &(struct registers){ 0 });
		is_locating = false;
		if (!move_cells(thread, trigger))
			break;
	}
}

static void show_term(const struct term *now, const struct term *before)
{
	view.address = now->address;
	view.is_write = true;
	view.has_changed = now->value != before->value;
	view.name = now->name ?: before->name ?: "";
	memcpy(view.value, &now->value, sizeof(now->value));
	memcpy(view.old, &before->value, sizeof(before->value));
}

static void check_condition(uint32_t trigger, const struct registers *registers)
{
	struct watch_state *state = &states[trigger];
	uint32_t changed = 0;
	while (changed < snapshot.term_count &&
	       !memcmp(&snapshot.terms[changed], &state->terms[changed], sizeof(struct term)))
		changed++;
	if (state->has_module && changed == snapshot.term_count && !state->is_stale)
		return;
	changed %= snapshot.term_count;
	show_term(&snapshot.terms[changed], state->has_module ? &state->terms[changed] : snapshot.terms);
	if (!state->has_module) {
		view.is_write = state->was_true = false;
		view.name = "";
	}
	state->is_stale = false;
	memcpy(state->terms, snapshot.terms, snapshot.term_count * sizeof(struct term));
	current = trigger;
	trigger_run(trigger, trigger_numbered(trigger)->body, registers);
}

static void reconsider(struct thread *thread, uint32_t trigger, const struct registers *registers)
{
	if (!gate_pass(thread))
		return;
	locate(thread, trigger);
	if (snapshot.term_count && is_condition(trigger) && is_active())
		check_condition(trigger, registers);
	states[trigger].has_module = snapshot.has_module;
	gate_leave(thread);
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
	view.address = seen.range.start;
	view.length = seen.range.size;
	view.is_write = is_write;
	view.name = "";
	memcpy(view.old, seen.bytes, size);
	if (!watch_read(thread, view.value, (struct range){ seen.range.start, size }))
		memcpy(view.value, seen.bytes, size);
	// What a read finds may be another thread's write, whose own hit is yet to come.
	if (is_write)
		memcpy(cell->bytes, view.value, size);
	else
		memcpy(view.old, view.value, size);
	extend(view.value, size);
	extend(view.old, size);
	view.has_changed = memcmp(view.value, view.old, size) != 0;
	snapshot.input_count = 0;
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
	for (uint32_t i = 0; i < cell_count; i++) {
		struct range cell = cells[i].range;
		if (!cell.size || !ranges_overlap(cell, near) || !has_changed(thread, &cells[i]))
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
	for (uint32_t i = 0; i < cell_count; i++) {
		const struct cell *cell = &cells[i];
		uint32_t trigger = cell->trigger;
		if (!cell->range.size || !ranges_overlap(cell->range, access.range) ||
		    (cell->role == CELL_INPUT && !access.is_write))
			continue;
		states[trigger].is_due = true;
		first = trigger < first ? trigger : first;
		last = trigger > last ? trigger : last;
	}
	for (uint32_t trigger = first; trigger <= last; trigger++) {
		bool has_moved = false;
		for (uint32_t i = 0; states[trigger].is_due && i < cell_count; i++) {
			struct cell *cell = &cells[i];
			if (!cell->range.size || cell->trigger != trigger ||
			    !ranges_overlap(cell->range, access.range))
				continue;
			if (cell->role == CELL_TARGET)
				fire(thread, cell, registers, access.is_write);
			else
				has_moved = access.is_write;
		}
		states[trigger].is_due = false;
		if (has_moved)
			reconsider(thread, trigger, registers);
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
	if (!slot_holds(slot, address, &range, &sees_reads) || !states) {
		count_seen(1);
	} else if (!is_active()) {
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
	for (uint32_t i = 0; i < cell_count; i++)
		if (cells[i].range.size &&
		    ranges_overlap(cells[i].range,
				   (struct range){ address - WIDEST_ACCESS, 2ULL * WIDEST_ACCESS }))
			return true;
	return false;
}

void watch_step_hit(struct thread *thread, struct registers *registers, const struct step *step)
{
	struct range last = { 0 };
	take_turn(thread);
	// A write comes last, and stands for a read of the same bytes. An access across two pages faults
	// twice.
	for (uint32_t i = step->count; i-- && states && is_active();) {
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
	if (!agent.script->changes_program || !states ||
	    (has_turn ? is_refreshing : __atomic_exchange_n(&turn, 1, __ATOMIC_ACQUIRE)))
		return;
	holder = thread;
	is_refreshing = true;
	for (uint32_t i = 0; i < cell_count; i++) {
		struct cell *cell = &cells[i];
		if (!cell->range.size || !ranges_overlap(cell->range, range) || !has_changed(thread, cell))
			continue;
		watch_read(thread, cell->bytes, (struct range){ cell->range.start, cell_kept_bytes(cell) });
		states[cell->trigger].is_stale = true;
		states[cell->trigger].was_true = false;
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
	for (uint32_t i = 0; states && i < agent.script->trigger_count; i++)
		if (trigger_numbered(i)->locate && (even_found || !states[i].has_module))
			reconsider(thread, i, &(struct registers){ 0 });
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
		states = map_memory(agent.script->trigger_count * sizeof(*states));
		if (!states)
			count_loss(LOSS_PROCESS);
		locate_all(thread, true);
	}
	keys_shut();
	end_turn();
}

void watch_modules_changed(struct thread *thread, bool has_gone)
{
	if (!states || is_idle(thread))
		return;
	take_turn(thread);
	if (has_gone)
		access_forget();
	locate_all(thread, has_gone);
	end_turn();
}

void watch_after_fork(struct thread *thread)
{
	if (!states)
		return;
	is_locating = is_refreshing = false;
	end_turn();
	cells_after_fork(thread);
}

void watch_forget(void)
{
	cells_forget();
	access_forget();
	if (states)
		SYS(munmap, (uint64_t)states, agent.script->trigger_count * sizeof(*states));
	states = NULL;
	has_begun = false;
	end_turn();
}

static int64_t clear_named(struct thread *thread, uint64_t name, uint64_t address, uint32_t end)
{
	bool was_set = false;
	for (uint32_t i = 0; i < end; i++) {
		struct cell *cell = trigger_numbered(i)->name == name
					    ? cell_find(i, CELL_TARGET, (struct range){ address, 0 })
					    : NULL;
		if (cell)
			cell_remove(thread, cell, cell->range);
		was_set |= cell != NULL;
	}
	return was_set;
}

static int64_t set_named(struct thread *thread, uint64_t name, struct range range)
{
	if (range.size < 1 || range.size > WATCH_MOST_BYTES)
		return runtime_raise(&thread->view.context, "a watch's length is from 1 byte to 16 MB");
	clear_named(thread, name, range.start, agent.script->trigger_count);
	for (uint32_t i = 0; i < agent.script->trigger_count; i++) {
		const char *failure =
			trigger_numbered(i)->name == name ? cell_add(thread, i, CELL_TARGET, range) : NULL;
		if (failure && is_active()) {
			clear_named(thread, name, range.start, i);
			return runtime_raise(&thread->view.context, failure);
		}
	}
	return 0;
}

static bool give_verdict(bool is_true)
{
	bool was_true = states[current].was_true;
	states[current].was_true = is_true;
	return is_true && !(was_true && trigger_numbered(current)->kind == TRIGGER_EDGE);
}

int64_t runtime_watch(struct script_context *context, int64_t call, uint64_t a, uint64_t b, uint64_t c)
{
	struct thread *thread = this_thread();
	(void)context;
	switch ((enum watch_call)call) {
	case WATCH_SEE:
		return (int64_t)see(thread, (struct range){ a, b });
	case WATCH_LINK:
		return (int64_t)see_link(thread, (struct range){ a, b });
	case WATCH_FOUND:
		return snapshot.has_module = true;
	case WATCH_TARGET:
		snapshot.target = (struct range){ a, b };
		return 0;
	case WATCH_TERM:
		snapshot.terms[snapshot.term_count++] =
			(struct term){ a, b ? snapshot.last_address : 0, (const char *)b };
		return 0;
	case WATCH_VIEW:
		return (int64_t)&view;
	case WATCH_VERDICT:
		return give_verdict(a != 0);
	case WATCH_SET:
		return set_named(thread, a, (struct range){ b, c });
	case WATCH_CLEAR:
		return clear_named(thread, a, b, agent.script->trigger_count);
	}
	return 0;
}
