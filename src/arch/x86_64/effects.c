#include "arch/x86_64/effects.h"

enum { DEEPEST = 1 << 30 };

static int32_t deeper(int32_t depth, int64_t by)
{
	if (depth == DEPTH_UNKNOWN || depth + by > DEEPEST || depth + by < -DEEPEST)
		return DEPTH_UNKNOWN;
	return (int32_t)(depth + by);
}

static int32_t depth_of(struct stack_depths depths, unsigned gpr)
{
	return gpr == RSP ? depths.sp : gpr == RBP ? depths.fp : DEPTH_UNKNOWN;
}

static int32_t depth_of_memory(struct stack_depths depths, const struct instruction *i)
{
	if (!i->form.has_memory || i->form.index != NO_GPR || i->form.base == NO_GPR)
		return DEPTH_UNKNOWN;
	return deeper(depth_of(depths, i->form.base), -instruction_displacement(i));
}

static int32_t depth_of_result(struct stack_depths depths, const struct instruction *i, unsigned gpr)
{
	const struct instruction_form *form = &i->form;
	if (form->first != gpr || form->width != 8)
		return DEPTH_UNKNOWN;
	if (form->operation == DOES_MOVE)
		return depth_of(depths, form->second);
	if (form->operation == DOES_ADDRESS)
		return depth_of_memory(depths, i);
	if (form->operation == DOES_ADD && form->immediate_size)
		return deeper(depth_of(depths, gpr), -instruction_immediate(i));
	if (form->operation == DOES_SUBTRACT && form->immediate_size)
		return deeper(depth_of(depths, gpr), instruction_immediate(i));
	return DEPTH_UNKNOWN;
}

void depths_step(struct stack_depths *depths, const struct instruction *i)
{
	const struct instruction_form *form = &i->form;
	struct stack_depths before = *depths;
	if (writes_register(i, RBP))
		depths->fp = depth_of_result(before, i, RBP);
	if (!writes_register(i, RSP) || is_call(i))
		return;
	if (form->operation == DOES_PUSH)
		depths->sp = deeper(before.sp, form->width);
	else if (form->operation == DOES_POP && form->first != RSP)
		depths->sp = deeper(before.sp, -(int64_t)form->width);
	else if (form->operation == DOES_LEAVE)
		depths->sp = deeper(before.fp, -8);
	else
		depths->sp = depth_of_result(before, i, RSP);
}

bool touches_return_address(struct stack_depths depths, const struct instruction *i)
{
	if (depths.sp == 0 &&
	    (i->form.operation == DOES_POP || (copies_register(i) && i->form.second == RSP)))
		return true;
	if (i->form.operation == DOES_NOTHING)
		return false;
	int32_t depth = depth_of_memory(depths, i);
	return depth <= 0 && depth > -8 && !(i->form.operation == DOES_ADDRESS && i->form.first == RSP);
}

bool touches_red_zone(const struct instruction *i)
{
	return i->form.base == RSP && instruction_displacement(i) < 0 && i->form.first != RSP;
}

bool sets_frame_pointer(const struct instruction *i)
{
	return i->form.first == RBP && ((i->form.operation == DOES_MOVE && i->form.second == RSP) ||
					(i->form.operation == DOES_ADDRESS && i->form.base == RSP));
}

unsigned flags_surely_written(const struct instruction *i)
{
	if (i->form.operation != DOES_SHIFT)
		return i->form.flags_written;
	// A count of zero leaves the flags alone.
	bool counts_one = i->form.modrm_at && (i->bytes[i->form.modrm_at - 1] & 0xfe) == 0xd0;
	bool counts = counts_one || (instruction_immediate(i) & (i->form.width == 8 ? 63 : 31));
	return counts ? i->form.flags_written : 0;
}

bool loads_constant(const struct instruction *i, int64_t *value_ret)
{
	const struct instruction_form *form = &i->form;
	if (form->first == NO_GPR)
		return false;
	if (form->operation == DOES_MOVE && form->immediate_size) {
		int64_t value = instruction_immediate(i);
		*value_ret = form->width == 4 ? (uint32_t)value : value;
		return true;
	}
	*value_ret = 0;
	return (form->operation == DOES_XOR || form->operation == DOES_SUBTRACT) &&
	       form->first == form->second;
}

bool copies_register(const struct instruction *i)
{
	return i->form.operation == DOES_MOVE && i->form.first != NO_GPR && i->form.second != NO_GPR;
}

bool is_clobbered_by_calls(unsigned gpr)
{
	return gpr != RBX && gpr != RBP && gpr != RSP && gpr < R12;
}
