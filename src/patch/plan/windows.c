#include "patch/plan/windows.h"

#include "arch/x86_64/relocate.h"
#include "patch/plan/padding.h"

// What choices cost, in rough units of one moved instruction.
enum {
	COST_OVERWRITTEN_START = 1, // each is a place where an unforeseen arrival would be fatal
	COST_OVERRUN = 1,
	COST_RETARGET = 6,
	COST_WINDOW = 4, // for a branch that has no point of its own
	COST_HOP = 12,
	COST_CALL = 40, // its return is mispredicted
	COST_TRAP = 10000,
	GOOD_ENOUGH = 9,
	IMPOSSIBLE = 1 << 28,
};

enum {
	MOST_STEPS_BACK = 6,     // instructions before a point at which its window may start
	LONGEST_EXTENSION = 20,  // bytes by which a window may grow to take in another point
	DEEPEST_REDIRECTION = 3, // windows for branches into windows for branches...
	TRIES_FOR_A_POINT = 400,
};

// A new window, or with `extends`, more for the one that ends at `start`.
struct choice {
	uint64_t start;
	enum edit_kind kind;
	bool extends;
};

static int cover(struct layout *layout, uint64_t address, int depth);

static void change_mark(struct layout *layout, uint16_t *mark, unsigned set, unsigned cleared)
{
	uint16_t flipped = (uint16_t)((set & ~*mark) | (cleared & *mark));
	if (flipped)
		vector_push(&layout->changes, (struct mark_change){ mark, flipped });
	*mark ^= flipped;
}

static void claim(struct layout *layout, uint64_t address, uint64_t size)
{
	code_set_claimed(layout->body->map,
			 *vector_push(&layout->claims, (struct address_range){ address, size }), true);
}

void layout_begin(struct layout *layout, struct body *body)
{
	layout->body = body;
	layout->changes.count = layout->claims.count = layout->windows.count = layout->retargeted.count = 0;
	layout->has_entry = false;
}

struct layout_state layout_save(const struct layout *layout)
{
	return (struct layout_state){ layout->changes.count, layout->claims.count, layout->windows.count,
				      layout->retargeted.count, layout->has_entry };
}

void layout_restore(struct layout *layout, struct layout_state state)
{
	while (layout->changes.count > state.changes) {
		struct mark_change change = layout->changes.items[--layout->changes.count];
		*change.mark ^= change.flipped;
	}
	while (layout->claims.count > state.claims)
		code_set_claimed(layout->body->map, layout->claims.items[--layout->claims.count], false);
	layout->windows.count = state.windows;
	layout->retargeted.count = state.retargeted;
	layout->has_entry = state.has_entry;
}

// Takes an instruction for this plan, unless it has to stay as it is. A trap changes only the first byte, so
// control may still arrive at the others.
static bool take(struct layout *layout, const struct part *part, const struct instruction *i, bool by_trap)
{
	struct body *body = layout->body;
	unsigned first = body_marks(body, part, i->address, 1);
	unsigned rest = body_marks(body, part, i->address + 1, i->form.size - 1U);
	if (((first | rest) & BYTE_FROZEN) || ((rest & BYTE_PINNED) && !by_trap) || !can_relocate(i))
		return false;
	if (first & (BYTE_MOVED | BYTE_RETARGETED))
		return true;
	if (code_is_claimed(body->map, i->address, i->form.size))
		return false;
	claim(layout, i->address, i->form.size);
	return true;
}

static int redirect(struct layout *layout, uint64_t source, int depth)
{
	struct body *body = layout->body;
	const struct part *part = body_part(body, source);
	if (*part_mark(part, source) & (BYTE_MOVED | BYTE_RETARGETED))
		return 0;
	struct instruction branch;
	if (!body_instruction(body, source, &branch))
		return IMPOSSIBLE;
	if (branch.form.immediate_size != DISTANCE_SIZE)
		return depth < DEEPEST_REDIRECTION ? COST_WINDOW + cover(layout, source, depth + 1)
						   : IMPOSSIBLE;
	if (!take(layout, part, &branch, false))
		return IMPOSSIBLE;
	change_mark(layout, part_mark(part, source), BYTE_RETARGETED, 0);
	vector_push(&layout->retargeted, source);
	return COST_RETARGET;
}

// Sends the body's direct branches to an address to its moved copy.
static int close_off(struct layout *layout, const struct part *part, uint64_t address, int depth)
{
	uint16_t *mark = part_mark(part, address);
	if ((*mark & (BYTE_TARGET | BYTE_CLOSED)) != BYTE_TARGET)
		return 0;
	change_mark(layout, mark, BYTE_CLOSED, 0);
	int cost = 0;
	for (const struct branch *branch = NULL;
	     cost < IMPOSSIBLE && (branch = body_branch_to(layout->body, address, branch));)
		cost += redirect(layout, branch->source, depth);
	return cost;
}

static size_t edit_size(enum edit_kind kind)
{
	return kind == EDIT_JUMP ? JUMP_SIZE : kind == EDIT_HOP ? HOP_SIZE : TRAP_SIZE;
}

static bool may_be_inner(struct layout *layout, const struct part *part, const struct instruction *previous,
			 uint64_t address)
{
	struct body *body = layout->body;
	unsigned marks = body_marks(body, part, address, 1);
	if (is_call(previous) || (marks & BYTE_PINNED) || address == body->entry)
		return false;
	return falls_through(previous) || ((marks & BYTE_TARGET) && !body->facts.is_blind);
}

// Takes the padding from `*at` towards `end`, as far as the next instruction.
static bool overrun(struct layout *layout, const struct part *part, uint64_t *at, uint64_t end)
{
	uint64_t start = *at;
	while (*at < end && (*at >= part->end || !part->sizes[*at - part->start]))
		++*at;
	if (!padding_is_free(layout->body, part, start, *at - start))
		return false;
	claim(layout, start, *at - start);
	for (uint64_t byte = start; byte < *at && byte < part->end; byte++)
		change_mark(layout, part_mark(part, byte), BYTE_MOVED, 0);
	return true;
}

// Moves the instructions of a choice, up to and including the one at `point`.
static int move_run(struct layout *layout, const struct part *part, struct choice choice, uint64_t point,
		    uint64_t *end_ret)
{
	struct body *body = layout->body;
	uint64_t overwritten_end = choice.start + (choice.extends ? 0 : edit_size(choice.kind));
	uint64_t end = overwritten_end > point ? overwritten_end : point + 1;
	struct instruction previous;
	if (choice.extends && !body_previous(body, choice.start, &previous))
		return IMPOSSIBLE;
	int cost = 0;
	uint64_t at = choice.start;
	while (at < end) {
		bool is_first = at == choice.start && !choice.extends;
		struct instruction i;
		if (at >= part->end || !body_instruction(body, at, &i)) {
			if (is_first || falls_through(&previous) || !overrun(layout, part, &at, end))
				return IMPOSSIBLE;
			cost += COST_OVERRUN;
			continue;
		}
		uint16_t *mark = part_mark(part, at);
		// Where a system call was made from matters to some, such as musl when it cancels a thread.
		bool is_unwished =
			i.form.operation == DOES_SYSCALL && !(*mark & BYTE_SYSCALL_POINT) && at != point;
		if (is_unwished || (!is_first && !may_be_inner(layout, part, &previous, at)) ||
		    !take(layout, part, &i, is_first && choice.kind == EDIT_TRAP))
			return IMPOSSIBLE;
		if (!(*mark & BYTE_MOVED))
			cost += 1 + (is_call(&i) ? COST_CALL : 0);
		if (!is_first && at < overwritten_end)
			cost += COST_OVERWRITTEN_START;
		// A window that this one reaches becomes part of it.
		change_mark(layout, mark, BYTE_MOVED | (is_first ? BYTE_WINDOW : 0),
			    is_first ? 0 : BYTE_WINDOW);
		previous = i;
		at = instruction_end(&i);
	}
	*end_ret = at < part->end ? at : part->end;
	return cost;
}

static int apply(struct layout *layout, const struct part *part, struct choice choice, uint64_t point,
		 int depth)
{
	uint64_t end;
	int cost = move_run(layout, part, choice, point, &end);
	if (cost >= IMPOSSIBLE)
		return IMPOSSIBLE;
	if (!choice.extends) {
		struct window window = { .start = choice.start, .kind = choice.kind };
		if (choice.kind == EDIT_HOP) {
			if (!padding_find_island(layout->body, choice.start, layout->may_trap,
						 &window.island))
				return IMPOSSIBLE;
			claim(layout, window.island, JUMP_SIZE);
		}
		vector_push(&layout->windows, window);
		cost += choice.kind == EDIT_HOP ? COST_HOP : choice.kind == EDIT_TRAP ? COST_TRAP : 0;
	}
	for (uint64_t at = choice.start + !choice.extends; at < end && cost < IMPOSSIBLE; at++)
		cost += close_off(layout, part, at, depth);
	return cost < IMPOSSIBLE ? cost : IMPOSSIBLE;
}

// Where a window ends from which a short, straight run leads to the address; or 0.
static uint64_t window_end_before(struct layout *layout, const struct part *part, uint64_t address)
{
	struct instruction i;
	for (uint64_t at = address; address - at <= LONGEST_EXTENSION; at = i.address) {
		if (!body_previous(layout->body, at, &i) || is_call(&i))
			return 0;
		if (*part_mark(part, i.address) & BYTE_MOVED)
			return at;
	}
	return 0;
}

enum { MOST_CHOICES = 2 * (MOST_STEPS_BACK + 1) + 2 };

// In the order in which they are likely to be good.
static size_t list_choices(struct layout *layout, const struct part *part, uint64_t address,
			   struct choice choices[MOST_CHOICES])
{
	size_t count = 0;
	uint64_t end = layout->windows.count ? window_end_before(layout, part, address) : 0;
	if (end)
		choices[count++] = (struct choice){ .start = end, .extends = true };
	size_t first_jump = count;
	struct instruction i = { .address = address };
	do
		choices[count++] = (struct choice){ .start = i.address, .kind = EDIT_JUMP };
	while (count - first_jump <= MOST_STEPS_BACK && body_previous(layout->body, i.address, &i) &&
	       !is_call(&i) && !(*part_mark(part, i.address) & BYTE_MOVED));
	size_t jumps = count - first_jump;
	for (size_t n = 0; n < jumps && n < 3; n++)
		choices[count++] =
			(struct choice){ .start = choices[first_jump + n].start, .kind = EDIT_HOP };
	if (layout->may_trap)
		choices[count++] = (struct choice){ .start = address, .kind = EDIT_TRAP };
	return count;
}

// Brings the instruction at an address into a window. If that is IMPOSSIBLE, the caller must restore.
static int cover(struct layout *layout, uint64_t address, int depth)
{
	const struct part *part = body_part(layout->body, address);
	if (!part || !part->sizes[address - part->start])
		return IMPOSSIBLE;
	uint16_t mark = *part_mark(part, address);
	if (mark & BYTE_MOVED)
		return 0;
	struct choice choices[MOST_CHOICES];
	size_t count = list_choices(layout, part, address, choices);
	// A system call is best reached from before, where often a single instruction is overwritten.
	int good_enough = mark & BYTE_SYSCALL_POINT ? 2 : GOOD_ENOUGH;
	struct layout_state state = layout_save(layout);
	size_t best = count;
	int best_cost = IMPOSSIBLE;
	for (size_t i = 0; i < count; i++) {
		enum edit_kind kind = choices[i].kind;
		if ((kind == EDIT_HOP && best_cost <= COST_HOP) ||
		    (kind == EDIT_TRAP && best_cost <= COST_TRAP) ||
		    (--layout->tries_left < 0 && depth > 0 && kind != EDIT_TRAP))
			continue;
		int cost = apply(layout, part, choices[i], address, depth);
		if (cost <= good_enough)
			return cost;
		layout_restore(layout, state);
		if (cost < best_cost) {
			best = i;
			best_cost = cost;
		}
	}
	if (best == count)
		return IMPOSSIBLE;
	// What was found within the allowance must be found again.
	int64_t tries_left = layout->tries_left;
	layout->tries_left = TRIES_FOR_A_POINT;
	int cost = apply(layout, part, choices[best], address, depth);
	layout->tries_left = tries_left - (TRIES_FOR_A_POINT - layout->tries_left);
	return cost;
}

static int cover_point(struct layout *layout, uint64_t address, bool may_trap)
{
	layout->may_trap = may_trap;
	layout->tries_left = TRIES_FOR_A_POINT;
	return cover(layout, address, 0);
}

bool layout_add_point(struct layout *layout, uint64_t address, enum byte_mark point, bool may_trap)
{
	const struct part *part = body_part(layout->body, address);
	if (!part)
		return false;
	struct layout_state state = layout_save(layout);
	change_mark(layout, part_mark(part, address), point, 0);
	if (cover_point(layout, address, may_trap) < IMPOSSIBLE)
		return true;
	layout_restore(layout, state);
	return false;
}

bool layout_add_entry(struct layout *layout, bool may_trap)
{
	struct body *body = layout->body;
	struct layout_state state = layout_save(layout);
	layout->has_entry = true;
	if (cover_point(layout, body->entry, may_trap) < IMPOSSIBLE) {
		layout->tries_left = TRIES_FOR_A_POINT;
		if (close_off(layout, &body->parts[0], body->entry, 0) < IMPOSSIBLE)
			return true;
	}
	layout_restore(layout, state);
	return false;
}

static struct moved_instruction describe(struct body *body, const struct instruction *i, unsigned mark)
{
	struct moved_instruction moved = {
		.instruction = *i,
		.has_point = mark & (BYTE_RETURN_POINT | BYTE_TAIL_POINT | BYTE_SYSCALL_POINT),
		.point = { .address = i->address },
	};
	moved.point.place = mark & BYTE_RETURN_POINT ? PLACE_RETURN
			    : mark & BYTE_TAIL_POINT ? PLACE_TAIL_JUMP
						     : PLACE_SYSCALL;
	if (mark & BYTE_TAIL_POINT)
		moved.point.flags_are_dead = code_flags_are_dead(body->map, i->address);
	if (mark & BYTE_SYSCALL_POINT)
		moved.point.flags_are_dead = code_flags_are_dead(body->map, instruction_end(i));
	return moved;
}

static void finish_window(struct body *body, struct window window, struct plan_detail *detail)
{
	const struct part *part = body_part(body, window.start);
	window.bytes = part->bytes + (window.start - part->start);
	if (window.kind == EDIT_HOP) {
		const struct scanned_code *section = code_section_at(body->map, window.island);
		window.island_bytes = section->bytes + (window.island - section->address);
	}
	window.first = (uint32_t)detail->moved.count;
	for (uint64_t at = window.start; at < part->end;) {
		unsigned mark = *part_mark(part, at);
		if (!(mark & BYTE_MOVED) || ((mark & BYTE_WINDOW) && at != window.start))
			break;
		struct instruction i;
		if (body_instruction(body, at, &i)) {
			vector_push(&detail->moved, describe(body, &i, mark));
			at = instruction_end(&i);
		} else {
			at++;
		}
	}
	window.count = (uint32_t)detail->moved.count - window.first;
	vector_push(&detail->windows, window);
}

void layout_finish(struct layout *layout, struct plan_detail *detail)
{
	struct body *body = layout->body;
	if (layout->has_entry)
		detail->entry =
			(struct patch_point){ .place = PLACE_ENTRY,
					      .address = body->entry,
					      .flags_are_dead = code_flags_are_dead(body->map, body->entry) };
	keyed_sort(&layout->windows);
	vector_each(window, &layout->windows)
		if (*part_mark(body_part(body, window->start), window->start) & BYTE_WINDOW)
			finish_window(body, *window, detail);
	vector_each(source, &layout->retargeted) {
		struct instruction branch;
		if (!(*part_mark(body_part(body, *source), *source) & BYTE_MOVED) &&
		    body_instruction(body, *source, &branch))
			vector_push(&detail->retargeted, branch);
	}
	vector_each(range, &layout->claims) {
		struct address_range *last =
			detail->claims.count ? &detail->claims.items[detail->claims.count - 1] : NULL;
		if (last && last->address + last->size == range->address)
			last->size += range->size;
		else
			vector_push(&detail->claims, *range);
	}
}

void layout_free(struct layout *layout)
{
	vector_free(&layout->changes);
	vector_free(&layout->claims);
	vector_free(&layout->windows);
	vector_free(&layout->retargeted);
}
