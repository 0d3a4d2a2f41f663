#include "arch/x86_64/relocate.h"
#include "patch/plan/plan_detail.h"

enum { TRAMPOLINE_ALIGNMENT = 16, RETURN_ADDRESS_SIZE = 8 };

// A jump to one of the plan's moved instructions, which may not have been emitted yet.
struct link {
	size_t distance_at;
	size_t moved;
};

struct builder {
	struct trampolines *out;
	const struct function_plan *plan;
	point_emitter *emit;
	void *user;
	uint32_t *landings; // for each moved instruction, its offset in the arena
	VECTOR(struct link) links;
};

static int32_t from_arena(struct trampolines *out, uint64_t address)
{
	int64_t offset = (int64_t)(address + out->bias - out->code.origin);
	out->out_of_reach |= offset != (int32_t)offset;
	return (int32_t)offset;
}

static void add_mark(struct trampolines *out, size_t offset, uint64_t address, int sp_adjust,
		     enum mark_flags flags)
{
	struct code_mark mark = { (uint32_t)offset, from_arena(out, address), (int16_t)sp_adjust,
				  (uint16_t)flags };
	struct code_mark *last = out->marks.count ? &out->marks.items[out->marks.count - 1] : NULL;
	bool is_same_place = last && last->offset == offset;
	// A landing is kept even if it covers no bytes.
	if (is_same_place && !(last->flags & MARK_LANDING))
		*last = mark;
	else if (!is_same_place || last->original != mark.original || sp_adjust || flags)
		vector_push(&out->marks, mark);
}

void trampolines_mark(struct trampolines *out, uint64_t address, int sp_adjust, enum mark_flags flags)
{
	add_mark(out, out->code.bytes.count, address, sp_adjust, flags);
}

static bool find_moved(const struct plan_detail *detail, uint64_t address, size_t *index_ret)
{
	size_t i = count_below_key(detail->moved.items, detail->moved.count, sizeof(struct moved_instruction),
				   address);
	*index_ret = i;
	return i < detail->moved.count && detail->moved.items[i].instruction.address == address;
}

static void aim(struct builder *builder, size_t distance_at, uint64_t target)
{
	struct trampolines *out = builder->out;
	size_t moved;
	if (find_moved(builder->plan->detail, target, &moved)) {
		vector_push(&builder->links, (struct link){ distance_at, moved });
		return;
	}
	out->out_of_reach |= !aim_distance(&out->code, distance_at, target + out->bias);
	vector_push(&out->exits, (uint32_t)distance_at);
}

static void add_relocated(struct builder *builder, const struct instruction *i)
{
	struct trampolines *out = builder->out;
	struct relocation result;
	out->out_of_reach |= !relocate(&out->code, i, out->bias, &result);
	if (result.pushed_at)
		add_mark(out, result.pushed_at, i->address, RETURN_ADDRESS_SIZE, 0);
	if (result.not_taken_at)
		add_mark(out, result.not_taken_at, instruction_end(i), 0, 0);
	if (result.taken_at)
		add_mark(out, result.taken_at, instruction_target(i), 0, 0);
	if (result.distance_at)
		aim(builder, result.distance_at, instruction_target(i));
}

static void add_point(struct builder *builder, const struct patch_point *point)
{
	trampolines_mark(builder->out, point->address, 0, 0);
	builder->emit(builder->user, builder->out, point);
}

static void add_conditional_tail_jump(struct builder *builder, const struct moved_instruction *moved)
{
	struct trampolines *out = builder->out;
	const struct instruction *jcc = &moved->instruction;
	size_t skip_at = emit_open_inverse(&out->code, jcc);
	add_point(builder, &moved->point);
	trampolines_mark(out, jcc->address, 0, 0);
	aim(builder, emit_open_jump(&out->code), instruction_target(jcc));
	aim_distance(&out->code, skip_at, emit_pc(&out->code));
}

static void add_instruction(struct builder *builder, size_t index)
{
	struct trampolines *out = builder->out;
	const struct moved_instruction *moved = &builder->plan->detail->moved.items[index];
	const struct instruction *i = &moved->instruction;
	builder->landings[index] = (uint32_t)out->code.bytes.count;
	trampolines_mark(out, i->address, 0, MARK_LANDING);
	if (moved->has_inner_point) {
		add_point(builder, &moved->inner_point);
		trampolines_mark(out, i->address, 0, 0);
	}
	if (!moved->has_point) {
		add_relocated(builder, i);
		// The copy is not at the landing, where a thread that is to restart the call would seek it.
		if (moved->has_inner_point && i->form.operation == DOES_SYSCALL) {
			trampolines_mark(out, instruction_end(i), 0, MARK_PAST_CALL);
			emit_u8(&out->code,
				0x90); // nop, so that the mark is not the next instruction's as well
		}
	} else if (moved->point.place == PLACE_SYSCALL) {
		add_point(builder, &moved->point);
	} else if (i->form.flow == FLOW_BRANCH) {
		add_conditional_tail_jump(builder, moved);
	} else {
		add_point(builder, &moved->point);
		trampolines_mark(out, i->address, 0, 0);
		add_relocated(builder, i);
	}
}

static struct code_edit *add_edit(struct builder *builder, enum edit_kind kind, struct address_range range,
				  const uint8_t *original, uint32_t target)
{
	struct trampolines *out = builder->out;
	struct code_edit *edit = vector_push(
		&out->edits, (struct code_edit){
				     .at = from_arena(out, range.address),
				     .target = target,
				     .function = from_arena(out, builder->plan->function->address),
				     .kind = (uint8_t)kind,
				     .size = (uint8_t)range.size,
			     });
	memcpy(edit->original, original, range.size);
	return edit;
}

static void add_jump_edit(struct builder *builder, enum edit_kind kind, uint64_t address,
			  const uint8_t *original, uint32_t target)
{
	struct trampolines *out = builder->out;
	struct code_edit *edit =
		add_edit(builder, kind, (struct address_range){ address, JUMP_SIZE }, original, target);
	out->out_of_reach |= !encode_jump(edit->patched, address + out->bias, out->code.origin + target);
}

static void add_window_edits(struct builder *builder, const struct window *window, uint32_t target)
{
	if (window->kind == EDIT_JUMP) {
		add_jump_edit(builder, EDIT_JUMP, window->start, window->bytes, target);
	} else if (window->kind == EDIT_HOP) {
		add_jump_edit(builder, EDIT_ISLAND, window->island, window->island_bytes, target);
		struct address_range range = { window->start, HOP_SIZE };
		struct code_edit *hop = add_edit(builder, EDIT_HOP, range, window->bytes, target);
		builder->out->out_of_reach |= !encode_hop(hop->patched, window->start, window->island);
	} else {
		struct address_range range = { window->start, TRAP_SIZE };
		add_edit(builder, EDIT_TRAP, range, window->bytes, target)->patched[0] = TRAP_BYTE;
	}
}

// Returns whether control runs on from its end into the next window's code.
static bool add_window(struct builder *builder, const struct window *window)
{
	struct trampolines *out = builder->out;
	const struct plan_detail *detail = builder->plan->detail;
	add_window_edits(builder, window, (uint32_t)out->code.bytes.count);
	if (builder->plan->has_entry && window->start == detail->entry.address)
		add_point(builder, &detail->entry);
	for (size_t i = 0; i < window->count; i++)
		add_instruction(builder, window->first + i);
	const struct instruction *last = &detail->moved.items[window->first + window->count - 1].instruction;
	if (!falls_through(last) || is_call(last))
		return false;
	uint64_t next = instruction_end(last);
	const struct window *following = window + 1;
	if (following < detail->windows.items + detail->windows.count && following->start == next &&
	    next != builder->plan->function->address)
		return true;
	trampolines_mark(out, next, 0, 0);
	aim(builder, emit_open_jump(&out->code), next);
	return false;
}

static void add_retarget(struct builder *builder, const struct instruction *branch)
{
	struct trampolines *out = builder->out;
	size_t moved;
	if (!find_moved(builder->plan->detail, instruction_target(branch), &moved))
		return;
	uint32_t target = builder->landings[moved];
	struct address_range range = { branch->address + branch->form.immediate_at, DISTANCE_SIZE };
	struct code_edit *edit =
		add_edit(builder, EDIT_RETARGET, range, branch->bytes + branch->form.immediate_at, target);
	out->out_of_reach |=
		!encode_distance(edit->patched, range.address + out->bias, out->code.origin + target);
}

void trampolines_add(struct trampolines *out, const struct function_plan *plan, point_emitter *emit,
		     void *user)
{
	const struct plan_detail *detail = plan->detail;
	if (!detail->windows.count)
		return;
	struct builder builder = { .out = out, .plan = plan, .emit = emit, .user = user };
	builder.landings = allocate(detail->moved.count, sizeof(*builder.landings));
	bool runs_on = false;
	vector_each(window, &detail->windows) {
		// By offset, not by address, so that the size does not depend on the origin.
		while (!runs_on && out->code.bytes.count % TRAMPOLINE_ALIGNMENT)
			emit_u8(&out->code, TRAP_BYTE);
		runs_on = add_window(&builder, window);
	}
	vector_each(link, &builder.links)
		aim_distance(&out->code, link->distance_at, out->code.origin + builder.landings[link->moved]);
	vector_each(branch, &detail->retargeted)
		add_retarget(&builder, branch);
	vector_free(&builder.links);
	free(builder.landings);
}

void trampolines_free(struct trampolines *out)
{
	vector_free(&out->code.bytes);
	vector_free(&out->marks);
	vector_free(&out->edits);
	vector_free(&out->exits);
}
