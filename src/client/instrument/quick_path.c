#include "client/instrument/quick_path.h"

#include <sys/mman.h>

#include "client/footprint/footprint.h"
#include "client/host/core/heap.h"
#include "client/instrument/frame.h"
#include "client/instrument/liveness.h"

enum { MOST_COPIED = 192 };

struct copy {
	instrlist_t *list;
	struct start {
		byte *address;
		instr_t *label;
	} starts[MOST_COPIED + 1];
	unsigned start_count, copied;
	bool may_return;
};

static opnd_t label_for(struct copy *copy, byte *address)
{
	struct start *start = copy->starts;
	while (start < copy->starts + copy->start_count && start->address != address)
		start++;
	if (start == copy->starts + copy->start_count)
		copy->starts[copy->start_count++] =
			(struct start){ address, INSTR_CREATE_label(GLOBAL_DCONTEXT) };
	return opnd_create_instr(start->label);
}

static bool needs_nothing(const void *code)
{
	return !(footprint_of(code, GPR_COUNT).needs & ~NEEDS_CONTEXT);
}

static bool can_copy(instr_t *instr)
{
	if (instr_uses_reg(instr, DR_SEG_FS))
		return false;
	switch (instr_get_opcode(instr)) {
	case OP_push:
	case OP_push_imm:
	case OP_pop:
	case OP_leave:
	case OP_ret:
	case OP_div:
	case OP_idiv:
	case OP_xadd:
	case OP_cmpxchg:
		return true;
	case OP_call:
		return needs_nothing(instr_get_branch_target_pc(instr));
	default:
		return opcode_is_harmless(instr_get_opcode(instr)) || instr_is_near_ubr(instr) ||
		       (instr_is_cbr(instr) && !instr_is_cti_loop(instr));
	}
}

static void put_way_out(const struct place *at, byte *address)
{
	PUT(at, lea, whole(RSP), sum_of(RSP, -RED_ZONE_BYTES));
	PUT(at, call, opnd_create_pc((app_pc)clean_call_widen));
	PUT(at, lea, whole(RSP), sum_of(RSP, RED_ZONE_BYTES));
	PUT(at, jmp, opnd_create_pc(address));
}

// Returns the address of the next instruction, if that is to follow.
static byte *copy_one(struct copy *copy, byte *address)
{
	const struct place *at = PLACE(GLOBAL_DCONTEXT, copy->list, NULL);
	instr_t *instr = instr_create(GLOBAL_DCONTEXT);
	byte *next = copy->copied++ < MOST_COPIED ? decode(GLOBAL_DCONTEXT, address, instr) : NULL;
	if (!next || !can_copy(instr)) {
		instr_destroy(GLOBAL_DCONTEXT, instr);
		put_way_out(at, address);
		return NULL;
	}
	put(at, instr);
	bool is_jump = instr_is_ubr(instr), ends = instr_is_return(instr);
	if (is_jump || instr_is_cbr(instr)) {
		byte *target = instr_get_branch_target_pc(instr);
		ends = needs_nothing(target);
		instr_set_target(instr, ends ? opnd_create_pc(target) : label_for(copy, target));
		if (instr_is_cti_short(instr))
			instr_convert_short_meta_jmp_to_long(GLOBAL_DCONTEXT, copy->list, instr);
	}
	copy->may_return |= ends;
	return is_jump || instr_is_return(instr) ? NULL : next;
}

void *quick_path_of(void *function)
{
	struct copy copy = { .list = instrlist_create(GLOBAL_DCONTEXT) };
	label_for(&copy, function);
	for (unsigned i = 0; i < copy.start_count; i++) {
		instrlist_meta_append(copy.list, copy.starts[i].label);
		for (byte *address = copy.starts[i].address; address;)
			address = copy_one(&copy, address);
	}
	byte *code = copy.may_return ? heap_map_near(QUICK_PATH_BYTES, PROT_READ | PROT_WRITE) : NULL;
	if (code && (!instrlist_encode_to_copy(GLOBAL_DCONTEXT, copy.list, code, code,
					       code + QUICK_PATH_BYTES, true) ||
		     mprotect(code, QUICK_PATH_BYTES, PROT_READ | PROT_EXEC) < 0)) {
		munmap(code, QUICK_PATH_BYTES);
		code = NULL;
	}
	instrlist_clear_and_destroy(GLOBAL_DCONTEXT, copy.list);
	return code;
}
