#include <cpuid.h>

#include "client/api/services.h"
#include "client/ext/drmgr/blocks.h"
#include "client/instrument/loans.h"
#include "drutil.h"

bool drutil_init(void)
{
	return drmgr_init();
}

void drutil_exit(void)
{
	drmgr_exit();
}

// Addresses

static bool has_operand(instr_t *instr, opnd_t opnd)
{
	for (int i = 0; instr && i < instr_num_srcs(instr); i++)
		if (opnd_same(instr_get_src(instr, i), opnd))
			return true;
	for (int i = 0; instr && i < instr_num_dsts(instr); i++)
		if (opnd_same(instr_get_dst(instr, i), opnd))
			return true;
	return false;
}

// An address that is being worked out in two registers.
struct address {
	const struct place *at;
	enum gpr result, scratch;
	uint32_t lent; // registers whose values are in drreg's slots
	uint32_t written;
};

static opnd_t value_of(const struct address *address, enum gpr which)
{
	return address->lent & GPR_BIT(which) ? loans_slot(address->at->drcontext, which) : whole(which);
}

// One of the two that the rest of the operand does not need.
static enum gpr spare(struct address *address, uint32_t needed)
{
	enum gpr which =
		(address->written | needed) & GPR_BIT(address->result) ? address->scratch : address->result;
	address->written |= GPR_BIT(which);
	return which;
}

static reg_id_t fetched(struct address *address, reg_id_t id, uint32_t needed)
{
	if (id == DR_REG_NULL || !(address->lent & GPR_BIT(gpr_of(id))))
		return id;
	enum gpr to = spare(address, needed);
	PUT(address->at, mov_ld, whole(to), value_of(address, gpr_of(id)));
	return reg_resize_to_opsz(id_of(to), reg_get_size(id));
}

static void put_sum(struct address *address, opnd_t memref)
{
	const struct place *at = address->at;
	uint32_t needed = gprs_in(memref) & ~address->lent;
	reg_id_t base = fetched(address, opnd_get_base(memref), needed), index = opnd_get_index(memref);
	if (index != DR_REG_NULL && reg_get_size(index) == OPSZ_1) { // xlat's
		enum gpr to = spare(address, GPR_BIT(gpr_of(base)));
		opnd_t from = value_of(address, gpr_of(index));
		if (opnd_is_reg(from))
			from = opnd_create_reg(index);
		else
			opnd_set_size(&from, OPSZ_1);
		PUT(at, movzx, part_of(to, OPSZ_4), from);
		index = reg_resize_to_opsz(id_of(to), reg_get_size(base));
	} else {
		index = fetched(address, index, needed);
	}
	if (base != id_of(address->result) || index != DR_REG_NULL || opnd_get_disp(memref))
		PUT(at, lea, whole(address->result),
		    OPND_CREATE_MEM_lea(base, index, opnd_get_scale(memref), opnd_get_disp(memref)));
}

bool drutil_insert_get_mem_addr_ex(void *drcontext, instrlist_t *bb, instr_t *where, opnd_t memref,
				   reg_id_t dst, reg_id_t scratch, bool *scratch_used)
{
	const struct place *at = PLACE(drcontext, bb, where);
	if (!opnd_is_memory_reference(memref) || opnd_is_vsib(memref) || opnd_is_mem_instr(memref) ||
	    dst == scratch)
		return false;
	const struct loans *loans = loans_of(drcontext);
	struct address address = { at, checked_gpr(dst, "drutil_insert_get_mem_addr"), .lent = loans->kept };
	if (!has_operand(drmgr_orig_app_instr_for_operands(drcontext), memref) &&
	    !has_operand(blocks_current_instr(drcontext), memref))
		address.lent &= ~loans->reserved;
	address.scratch = reg_is_64bit(scratch) ? gpr_of(scratch) : address.result;
	if (opnd_is_base_disp(memref))
		put_sum(&address, memref);
	else
		put_constant(at, address.result, (int64_t)opnd_get_addr(memref));
	bool has_base = opnd_get_segment(memref) == DR_SEG_FS;
	if (has_base) {
		if (address.scratch == address.result)
			return false;
		dr_insert_get_seg_base(drcontext, bb, where, DR_SEG_FS, scratch);
		PUT(at, lea, whole(address.result), OPND_CREATE_MEM_lea(dst, scratch, 1, 0));
	}
	if (scratch_used)
		*scratch_used = has_base || address.written & ~GPR_BIT(address.result);
	return true;
}

bool drutil_insert_get_mem_addr(void *drcontext, instrlist_t *bb, instr_t *where, opnd_t memref, reg_id_t dst,
				reg_id_t scratch)
{
	return drutil_insert_get_mem_addr_ex(drcontext, bb, where, memref, dst, scratch, NULL);
}

static uint xsave_bytes(void)
{
	static uint bytes;
	uint unused;
	if (!bytes)
		__cpuid_count(0xd, 0, unused, bytes, unused, unused);
	return bytes;
}

uint drutil_opnd_mem_size_in_bytes(opnd_t memref, instr_t *inst)
{
	if (opnd_get_size(memref) == OPSZ_xsave)
		return xsave_bytes();
	uint bytes = opnd_size_in_bytes(opnd_get_size(memref));
	if (!inst || instr_get_opcode(inst) != OP_enter)
		return bytes;
	// It pushes the frame pointer, and one more for each level.
	return bytes * (1 + (uint)opnd_get_immed_int(instr_get_src(inst, 1)) % 32);
}

// Repeated string instructions

bool drutil_instr_is_stringop_loop(instr_t *inst)
{
	return instr_is_rep_string_op(inst);
}

static instr_t *without_repeat(void *drcontext, instr_t *repeated)
{
	enum { REPNE = 0xf2, REP = 0xf3 };
	byte code[MAX_INSTR_LENGTH], *end = instr_encode(drcontext, repeated, code), *kept = code;
	for (const byte *from = code; end && from < end; from++)
		if (*from != REP && *from != REPNE)
			*kept++ = *from;
	instr_t *once = instr_create(drcontext);
	decode_from_copy(drcontext, code, instr_get_app_pc(repeated), once);
	instr_make_persistent(drcontext, once);
	return once;
}

static instr_t *loop_for(void *drcontext, instr_t *repeated)
{
	opnd_t start = opnd_create_pc(instr_get_app_pc(repeated));
	switch (instr_get_opcode(repeated)) {
	case OP_rep_cmps:
	case OP_rep_scas:
		return INSTR_CREATE_loope(drcontext, start);
	case OP_repne_cmps:
	case OP_repne_scas:
		return INSTR_CREATE_loopne(drcontext, start);
	default:
		return INSTR_CREATE_loop(drcontext, start);
	}
}

// A count of 0 becomes 1, skips the element, and so ends the loop at once.
static instr_t *expand(void *drcontext, instrlist_t *bb, instr_t *repeated)
{
	const struct place *at = PLACE(drcontext, bb, NULL);
	app_pc address = instr_get_app_pc(repeated);
	opnd_t count = instr_get_dst(repeated, instr_num_dsts(repeated) - 1);
	instrlist_remove(bb, repeated);
	emulated_instr_t emulated = { sizeof(emulated), address, repeated,
				      DR_EMULATE_REST_OF_BLOCK | DR_EMULATE_INSTR_ONLY };
	drmgr_insert_emulation_start(drcontext, bb, NULL, &emulated);

	instr_t *none = INSTR_CREATE_label(drcontext), *element = INSTR_CREATE_label(drcontext),
		*done = INSTR_CREATE_label(drcontext);
	instr_set_src(PUT(at, jecxz, opnd_create_instr(none)), 1, count);
	PUT(at, jmp, opnd_create_instr(element));
	put(at, none);
	put_constant(at, RCX, 1);
	PUT(at, jmp, opnd_create_instr(done));
	put(at, element);
	instr_t *once = without_repeat(drcontext, repeated), *loop = loop_for(drcontext, repeated);
	instrlist_append(bb, once);
	put(at, done);
	instr_set_src(loop, 1, count);
	instr_set_dst(loop, 0, count);
	instrlist_append(bb, INSTR_XL8(loop, address));
	instrlist_set_fall_through_target(bb, address + instr_length(drcontext, repeated));
	return once;
}

static void drop_from(void *drcontext, instrlist_t *bb, instr_t *instr)
{
	for (instr_t *next; instr; instr = next) {
		next = instr_get_next(instr);
		instrlist_remove(bb, instr);
		instr_destroy(drcontext, instr);
	}
}

bool drutil_expand_rep_string_ex(void *drcontext, instrlist_t *bb, bool *expanded, instr_t **stringop)
{
	if (drmgr_current_bb_phase(drcontext) != DRMGR_PHASE_APP2APP)
		host_misuse("drutil_expand_rep_string: it is for drmgr's app2app phase");
	instr_t *first = instrlist_first_app(bb), *found = first, *once = NULL;
	while (found && !instr_is_rep_string_op(found))
		found = instr_get_next_app(found);
	if (found && found == first) {
		drop_from(drcontext, bb, instr_get_next(found));
		once = expand(drcontext, bb, found);
	} else if (found) {
		instrlist_set_fall_through_target(bb, instr_get_app_pc(found));
		drop_from(drcontext, bb, found);
	}
	if (expanded)
		*expanded = once;
	if (stringop)
		*stringop = once;
	return true;
}

bool drutil_expand_rep_string(void *drcontext, instrlist_t *bb)
{
	return drutil_expand_rep_string_ex(drcontext, bb, NULL, NULL);
}
