#include "patch/analysis/frames.h"

#include "arch/x86_64/effects.h"

// What is known so far, in body->facts.frames.
enum {
	UNWIND_CHECKED = 1,
	UNWIND_WRONG = 2,
	TRACKED = 4,
	TRACKING_FAILED = 8,
};

enum { RETURN_ADDRESS_SIZE = 8, PROLOGUE_LENGTH = 16 };

static const struct stack_depths unknown_depths = { DEPTH_UNKNOWN, DEPTH_UNKNOWN };

// Tracking. A part's `depths` has a pair for each byte, which counts where the byte is BYTE_VISITED.

struct arrival {
	uint64_t address;
	struct stack_depths depths;
};

struct tracker {
	struct body *body;
	VECTOR(struct arrival) sure;
	// A call may never return, and then what follows it has another frame. So these wait their turn, and
	// give way to what is known by then.
	VECTOR(struct arrival) doubtful;
	bool has_reached_cases;
};

static struct stack_depths *depths_slot(const struct part *part, uint64_t address)
{
	return (struct stack_depths *)part->depths + (address - part->start);
}

static void reach_cases(struct tracker *tracker, struct stack_depths depths)
{
	struct body *body = tracker->body;
	tracker->has_reached_cases = true;
	for (size_t i = 0; i < body->part_count; i++) {
		const struct part *part = &body->parts[i];
		for (uint64_t at = part->start; at < part->end; at++)
			if (*part_mark(part, at) & (BYTE_LISTED | BYTE_ORPHAN))
				vector_push(&tracker->doubtful, (struct arrival){ at, depths });
	}
}

static void track_run(struct tracker *tracker, struct arrival arrival, bool is_sure)
{
	struct body *body = tracker->body;
	struct stack_depths depths = arrival.depths;
	struct instruction i;
	for (uint64_t at = arrival.address; body_instruction(body, at, &i); at = instruction_end(&i)) {
		const struct part *part = body_part(body, at);
		if (*part_mark(part, at) & BYTE_VISITED) {
			if (is_sure && depths_slot(part, at)->sp != depths.sp)
				body->facts.frames |= TRACKING_FAILED;
			return;
		}
		*part_mark(part, at) |= BYTE_VISITED;
		*depths_slot(part, at) = depths;
		is_sure |= !is_filler(&i) && !is_call(&i);
		depths_step(&depths, &i);
		if (is_call(&i)) {
			vector_push(&tracker->doubtful, (struct arrival){ instruction_end(&i), depths });
			return;
		}
		if (i.form.is_direct)
			vector_push(&tracker->sure, (struct arrival){ instruction_target(&i), depths });
		if (i.form.flow == FLOW_JUMP_INDIRECT && !i.form.is_pc_relative &&
		    !tracker->has_reached_cases)
			reach_cases(tracker, depths);
		if (!falls_through(&i))
			return;
	}
}

static void track(struct body *body)
{
	body->facts.frames |= TRACKED;
	for (size_t i = 0; i < body->part_count; i++) {
		struct part *part = &body->parts[i];
		part->depths = reallocate(NULL, part->end - part->start, sizeof(struct stack_depths));
	}
	struct tracker tracker = { .body = body };
	vector_push(&tracker.sure, (struct arrival){ body->entry, { 0, DEPTH_UNKNOWN } });
	for (size_t next = 0; tracker.sure.count || next < tracker.doubtful.count;) {
		if (tracker.sure.count)
			track_run(&tracker, tracker.sure.items[--tracker.sure.count], true);
		else
			track_run(&tracker, tracker.doubtful.items[next++], false);
	}
	vector_free(&tracker.sure);
	vector_free(&tracker.doubtful);
}

static struct stack_depths tracked_depths(struct body *body, uint64_t address)
{
	if (!(body->facts.frames & TRACKED))
		track(body);
	const struct part *part = body_part(body, address);
	if ((body->facts.frames & TRACKING_FAILED) || !(*part_mark(part, address) & BYTE_VISITED))
		return unknown_depths;
	return *depths_slot(part, address);
}

// Assembly often has an unwind entry that says nothing of what it pushes.
static bool unwind_misses_prologue(struct body *body)
{
	struct stack_depths depths = { 0, DEPTH_UNKNOWN };
	struct instruction i;
	uint64_t at = body->entry;
	for (int n = 0; n < PROLOGUE_LENGTH && body_instruction(body, at, &i) && falls_through(&i); n++) {
		depths_step(&depths, &i);
		at = instruction_end(&i);
		int64_t offset;
		if (depths.sp != 0)
			return body_part(body, at) &&
			       module_frame_offset(body->map->module, at, &offset) == FRAME_RSP &&
			       offset == RETURN_ADDRESS_SIZE;
	}
	return false;
}

static enum frame_kind unwind_at(struct body *body, uint64_t address, int32_t *depth_ret)
{
	if (!body_part(body, address)->function->has_unwind)
		return FRAME_UNKNOWN;
	if (!(body->facts.frames & UNWIND_CHECKED))
		body->facts.frames |= UNWIND_CHECKED | (unwind_misses_prologue(body) ? UNWIND_WRONG : 0);
	if (body->facts.frames & UNWIND_WRONG)
		return FRAME_UNKNOWN;
	int64_t offset = 0;
	enum frame_kind kind = module_frame_offset(body->map->module, address, &offset);
	if (kind == FRAME_RSP && (offset < 0 || offset > INT32_MAX))
		return FRAME_OTHER;
	*depth_ret = (int32_t)(offset - RETURN_ADDRESS_SIZE);
	return kind;
}

enum frame_state frame_state_at(struct body *body, uint64_t address)
{
	int32_t depth;
	enum frame_kind kind = unwind_at(body, address, &depth);
	if (kind == FRAME_UNKNOWN) {
		depth = tracked_depths(body, address).sp;
		return depth == DEPTH_UNKNOWN ? FRAME_IS_UNKNOWN : depth ? FRAME_IS_LIVE : FRAME_IS_EMPTY;
	}
	if (kind == FRAME_RSP && depth == 0)
		return FRAME_IS_EMPTY;
	// Some compilers do not describe epilogues.
	struct instruction before;
	bool ends_epilogue = body_previous(body, address, &before) && !is_call(&before) &&
			     falls_through(&before) && writes_register(&before, STACK_POINTER);
	return ends_epilogue && tracked_depths(body, address).sp == 0 ? FRAME_IS_UNKNOWN : FRAME_IS_LIVE;
}

static struct stack_depths depths_at(struct body *body, uint64_t address)
{
	struct stack_depths depths = unknown_depths;
	int32_t depth;
	enum frame_kind kind = unwind_at(body, address, &depth);
	if (kind == FRAME_RSP) {
		depths.sp = depth;
		return depths;
	}
	if (kind == FRAME_UNKNOWN)
		depths = tracked_depths(body, address);
	// A frame pointer usually points just below the return address, or below a copy of it.
	if (depths.fp == DEPTH_UNKNOWN && (kind == FRAME_OTHER || depths.sp == DEPTH_UNKNOWN) &&
	    body_sets_frame_pointer(body))
		depths.fp = RETURN_ADDRESS_SIZE;
	return depths;
}

static bool may_touch_stack(const struct instruction *i)
{
	return i->form.base == STACK_POINTER || i->form.base == FRAME_POINTER ||
	       i->form.second == STACK_POINTER || i->form.operation == DOES_POP;
}

bool frame_uses_return_address(struct body *body)
{
	for (size_t p = 0; p < body->part_count; p++) {
		const struct part *part = &body->parts[p];
		struct stack_depths depths = unknown_depths;
		bool is_current = false;
		for (uint64_t at = part->start; at < part->end;) {
			struct instruction i;
			if (!body_instruction(body, at, &i)) {
				at++;
				continue;
			}
			if (may_touch_stack(&i)) {
				if (!is_current)
					depths = depths_at(body, at);
				is_current = true;
				if (touches_return_address(depths, &i))
					return true;
			}
			is_current &= falls_through(&i) && !writes_register(&i, STACK_POINTER) &&
				      !writes_register(&i, FRAME_POINTER);
			at = instruction_end(&i);
		}
	}
	return false;
}
