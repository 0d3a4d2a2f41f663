// What a watch depends on is found by running its `locate` handler and noting what that reads. The same reads
// are the snapshot that the test and the handler then see.
#include "agent/core/hooks.h"
#include "agent/core/threads.h"
#include "agent/core/triggers.h"
#include "agent/watch/internal.h"
#include "runtime/calls.h"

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

// These belong to the thread whose turn it is.
static struct snapshot snapshot;
static bool is_locating;
static uint32_t current; // trigger

void snapshot_clear(void)
{
	snapshot.input_count = 0;
	is_locating = false;
}

static bool is_condition(uint32_t trigger)
{
	enum trigger_kind kind = trigger_numbered(trigger)->kind;
	return kind == TRIGGER_CONDITION || kind == TRIGGER_EDGE;
}

// As an error in a handler does.
static void fail_run(struct thread *thread, uint32_t trigger, const char *message)
{
	struct script_context *context = &thread->view.context;
	if (!watch_is_active())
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
	uint64_t kept = watch_view.length < WATCH_KEPT_BYTES ? watch_view.length : WATCH_KEPT_BYTES;
	bool is_viewed =
		range.start >= watch_view.address && range.start + range.size <= watch_view.address + kept;
	return is_viewed ? (uint64_t)watch_view.value + (range.start - watch_view.address) : range.start;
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
	struct cell **own = watch_states[trigger].cells;
	for (uint32_t i = 0; i <= WATCH_MOST_INPUTS; i++)
		if (own[i] && own[i]->trigger == trigger && !is_wanted(own[i]))
			cell_remove(thread, own[i], own[i]->range);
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
	for (uint32_t i = 0; i < WATCH_MOST_INPUTS; i++)
		own[i] = i < snapshot.input_count ? cell_find(trigger, CELL_INPUT, snapshot.inputs[i].range)
						  : NULL;
	own[WATCH_MOST_INPUTS] =
		snapshot.target.size ? cell_find(trigger, CELL_TARGET, snapshot.target) : NULL;
	if (failure)
		fail_run(thread, trigger, failure);
	return has_new && !failure;
}

// A value may change between being read and being watched, so new cells are read again.
static void locate(struct thread *thread, uint32_t trigger)
{
	enum { MOST_ROUNDS = 8 };
	watch_view.length = 0;
	for (int round = 0; round < MOST_ROUNDS; round++) {
		snapshot.input_count = snapshot.term_count = 0;
		snapshot.target.size = snapshot.last_address = 0;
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
	watch_view.address = now->address;
	watch_view.is_write = true;
	watch_view.is_pointer = now->kind == TERM_POINTER || before->kind == TERM_POINTER;
	watch_view.is_float = now->kind == TERM_FLOAT || before->kind == TERM_FLOAT;
	watch_view.has_changed = now->value != before->value;
	watch_view.name = now->name ?: before->name ?: "";
	memcpy(watch_view.value, &now->value, sizeof(now->value));
	memcpy(watch_view.old, &before->value, sizeof(before->value));
}

static void check_condition(uint32_t trigger, const struct registers *registers)
{
	struct watch_state *state = &watch_states[trigger];
	uint32_t changed = 0;
	while (changed < snapshot.term_count &&
	       !memcmp(&snapshot.terms[changed], &state->terms[changed], sizeof(struct term)))
		changed++;
	if (state->has_module && changed == snapshot.term_count && !state->is_stale)
		return;
	changed = changed < snapshot.term_count ? changed : 0;
	show_term(&snapshot.terms[changed], state->has_module ? &state->terms[changed] : snapshot.terms);
	if (!state->has_module) {
		watch_view.is_write = state->was_true = false;
		watch_view.name = "";
	}
	state->is_stale = false;
	memcpy(state->terms, snapshot.terms, snapshot.term_count * sizeof(struct term));
	current = trigger;
	trigger_run(trigger, trigger_numbered(trigger)->body, registers);
}

void watch_reconsider(struct thread *thread, uint32_t trigger, const struct registers *registers)
{
	if (!gate_pass(thread))
		return;
	locate(thread, trigger);
	if (snapshot.term_count && is_condition(trigger) && watch_is_active())
		check_condition(trigger, registers);
	watch_states[trigger].has_module = snapshot.has_module;
	gate_leave(thread);
}

static bool give_verdict(bool is_true)
{
	bool was_true = watch_states[current].was_true;
	watch_states[current].was_true = is_true;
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
			(struct term){ a, b ? snapshot.last_address : 0, (const char *)b, c };
		snapshot.last_address = 0;
		return 0;
	case WATCH_VIEW:
		return (int64_t)&watch_view;
	case WATCH_VERDICT:
		return give_verdict(a != 0);
	case WATCH_SET:
		return watch_set_named(thread, a, (struct range){ b, c });
	case WATCH_CLEAR:
		return watch_clear_named(thread, a, b);
	}
	return 0;
}
