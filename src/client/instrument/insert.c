// The small helpers of dr_ir_utils.h.
#include "client/host/core/host.h"
#include "client/instrument/place.h"

uint32_t gprs_in(opnd_t opnd)
{
	uint32_t found = 0;
	for (int i = 0; i < opnd_num_regs_used(opnd); i++)
		if (reg_is_gpr(opnd_get_reg_used(opnd, i)))
			found |= GPR_BIT(gpr_of(opnd_get_reg_used(opnd, i)));
	return found;
}

enum gpr checked_gpr(reg_id_t id, const char *caller)
{
	if (!reg_is_64bit(id))
		host_misuse("%s: it needs a general register of 64 bits", caller);
	return gpr_of(id);
}

struct building *building_of(void *drcontext)
{
	static __thread struct building without_a_host;
	bool is_thread = drcontext && drcontext != GLOBAL_DCONTEXT;
	return is_thread ? &slots_of(drcontext)->building : &without_a_host;
}

void put_constant(const struct place *at, enum gpr to, int64_t value)
{
	if (value == (uint32_t)value)
		PUT(at, mov_imm, part_of(to, OPSZ_4), OPND_CREATE_INT32((int32_t)value));
	else
		PUT(at, mov_imm, whole(to),
		    opnd_create_immed_int(value, value == (int32_t)value ? OPSZ_4 : OPSZ_8));
}

void put_flags_into_rax(const struct place *at)
{
	PUT(at, lahf);
	PUT(at, setcc, OP_seto, opnd_create_reg(DR_REG_AL));
}

instr_t *put_flags_from_rax(const struct place *at)
{
	PUT(at, add, opnd_create_reg(DR_REG_AL), OPND_CREATE_INT8(INT8_MAX)); // overflows from 1
	return PUT(at, sahf);
}

void instrlist_meta_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	put(PLACE(NULL, ilist, where), instr);
}

void instrlist_meta_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	instr_set_meta(instr);
	instrlist_postinsert(ilist, where, instr);
}

void instrlist_meta_append(instrlist_t *ilist, instr_t *instr)
{
	instrlist_meta_preinsert(ilist, NULL, instr);
}

static instr_t *as_faulting(instrlist_t *ilist, instr_t *instr, const char *caller)
{
	if (!instr_get_app_pc(instr) && !instrlist_get_translation_target(ilist))
		host_misuse("%s: the instruction has no translation; see INSTR_XL8", caller);
	instr_set_meta_may_fault(instr, true);
	return instr;
}

void instrlist_meta_fault_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	instrlist_meta_preinsert(ilist, where, as_faulting(ilist, instr, __func__));
}

void instrlist_meta_fault_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	instrlist_meta_postinsert(ilist, where, as_faulting(ilist, instr, __func__));
}

void instrlist_meta_fault_append(instrlist_t *ilist, instr_t *instr)
{
	instrlist_meta_append(ilist, as_faulting(ilist, instr, __func__));
}

static void tell_ends(instr_t *one, instr_t *other, instr_t **first, instr_t **last)
{
	if (first)
		*first = one;
	if (last)
		*last = other;
}

static opnd_t half_of(opnd_t memory, int offset, const char *caller)
{
	if (opnd_is_base_disp(memory))
		opnd_set_disp(&memory, opnd_get_disp(memory) + offset);
	else if (opnd_is_rel_addr(memory) || opnd_is_abs_addr(memory))
		memory = opnd_create_far_rel_addr(opnd_get_segment(memory),
						  (byte *)opnd_get_addr(memory) + offset, OPSZ_4);
	else
		host_misuse("%s: the destination must be a register or memory", caller);
	opnd_set_size(&memory, OPSZ_4);
	return memory;
}

void instrlist_insert_mov_immed_ptrsz(void *drcontext, ptr_int_t val, opnd_t dst, instrlist_t *ilist,
				      instr_t *where, instr_t **first, instr_t **last)
{
	const struct place *at = PLACE(drcontext, ilist, where);
	if (opnd_is_reg(dst)) {
		put_constant(at, checked_gpr(opnd_get_reg(dst), __func__), val);
		tell_ends(where ? instr_get_prev(where) : instrlist_last(ilist), NULL, first, last);
	} else if (val == (int32_t)val && opnd_is_memory_reference(dst)) {
		opnd_set_size(&dst, OPSZ_8);
		tell_ends(PUT(at, mov_st, dst, OPND_CREATE_INT32(val)), NULL, first, last);
	} else {
		opnd_t low = half_of(dst, 0, __func__), high = half_of(dst, 4, __func__);
		instr_t *one = PUT(at, mov_st, low, OPND_CREATE_INT32((int32_t)val));
		tell_ends(one, PUT(at, mov_st, high, OPND_CREATE_INT32(val >> 32)), first, last);
	}
}

void instrlist_insert_push_immed_ptrsz(void *drcontext, ptr_int_t val, instrlist_t *ilist, instr_t *where,
				       instr_t **first, instr_t **last)
{
	const struct place *at = PLACE(drcontext, ilist, where);
	instr_t *one = PUT(at, push_imm, OPND_CREATE_INT32((int32_t)val)), *other = NULL;
	if (val != (int32_t)val)
		other = PUT(at, mov_st, OPND_CREATE_MEM32(DR_REG_RSP, 4), OPND_CREATE_INT32(val >> 32));
	tell_ends(one, other, first, last);
}

void instrlist_insert_mov_instr_addr(void *drcontext, instr_t *src_inst, byte *encode_estimate, opnd_t dst,
				     instrlist_t *ilist, instr_t *where, instr_t **first, instr_t **last)
{
	(void)encode_estimate;
	const struct place *at = PLACE(drcontext, ilist, where);
	if (opnd_is_reg(dst)) {
		checked_gpr(opnd_get_reg(dst), __func__);
		tell_ends(PUT(at, mov_imm, dst, opnd_create_instr(src_inst)), NULL, first, last);
		return;
	}
	opnd_t low = half_of(dst, 0, __func__), high = half_of(dst, 4, __func__);
	instr_t *one = PUT(at, mov_st, low, opnd_create_instr_ex(src_inst, OPSZ_4, 0));
	tell_ends(one, PUT(at, mov_st, high, opnd_create_instr_ex(src_inst, OPSZ_4, 32)), first, last);
}

void instrlist_insert_push_instr_addr(void *drcontext, instr_t *src_inst, byte *encode_estimate,
				      instrlist_t *ilist, instr_t *where, instr_t **first, instr_t **last)
{
	instr_t *room = PUT(PLACE(drcontext, ilist, where), lea, whole(RSP), sum_of(RSP, -8));
	instrlist_insert_mov_instr_addr(drcontext, src_inst, encode_estimate,
					OPND_CREATE_MEM64(DR_REG_RSP, 0), ilist, where, NULL, last);
	if (first)
		*first = room;
}

static int checked_slot(dr_spill_slot_t slot, const char *caller)
{
	if ((unsigned)slot > SPILL_SLOT_MAX)
		host_misuse("%s: the slot must be from SPILL_SLOT_1 to SPILL_SLOT_MAX", caller);
	return (int)slot;
}

static opnd_t spill_slot(dr_spill_slot_t slot, const char *caller)
{
	return gs_word(GS_SLOT(spill) + 8 * checked_slot(slot, caller));
}

static void put_store(const struct place *at, opnd_t slot, reg_id_t reg, const char *caller)
{
	opnd_t value = whole(checked_gpr(reg, caller));
	PUT(at, mov_st, slot, value);
}

static void put_load(const struct place *at, opnd_t slot, reg_id_t reg, const char *caller)
{
	opnd_t value = whole(checked_gpr(reg, caller));
	PUT(at, mov_ld, value, slot);
}

void dr_save_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg, dr_spill_slot_t slot)
{
	put_store(PLACE(drcontext, ilist, where), spill_slot(slot, __func__), reg, __func__);
}

void dr_restore_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg, dr_spill_slot_t slot)
{
	put_load(PLACE(drcontext, ilist, where), spill_slot(slot, __func__), reg, __func__);
}

dr_spill_slot_t dr_max_opnd_accessible_spill_slot(void)
{
	return SPILL_SLOT_MAX;
}

opnd_t dr_reg_spill_slot_opnd(void *drcontext, dr_spill_slot_t slot)
{
	(void)drcontext;
	return spill_slot(slot, __func__);
}

static uint64_t *saved_in(void *drcontext, dr_spill_slot_t slot, const char *caller)
{
	if (!drcontext || drcontext == GLOBAL_DCONTEXT)
		host_misuse("%s: it needs a thread's drcontext", caller);
	return &slots_of(drcontext)->spill[checked_slot(slot, caller)];
}

reg_t dr_read_saved_reg(void *drcontext, dr_spill_slot_t slot)
{
	return *saved_in(drcontext, slot, __func__);
}

void dr_write_saved_reg(void *drcontext, dr_spill_slot_t slot, reg_t value)
{
	*saved_in(drcontext, slot, __func__) = value;
}

void dr_save_arith_flags(void *drcontext, instrlist_t *ilist, instr_t *where, dr_spill_slot_t slot)
{
	put_store(PLACE(drcontext, ilist, where), spill_slot(slot, __func__), DR_REG_RAX, __func__);
	put_flags_into_rax(PLACE(drcontext, ilist, where));
}

void dr_restore_arith_flags(void *drcontext, instrlist_t *ilist, instr_t *where, dr_spill_slot_t slot)
{
	put_flags_from_rax(PLACE(drcontext, ilist, where));
	put_load(PLACE(drcontext, ilist, where), spill_slot(slot, __func__), DR_REG_RAX, __func__);
}

void dr_save_arith_flags_to_xax(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	put_flags_into_rax(PLACE(drcontext, ilist, where));
}

void dr_restore_arith_flags_from_xax(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	put_flags_from_rax(PLACE(drcontext, ilist, where));
}

void dr_save_arith_flags_to_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	if (reg != DR_REG_RAX)
		host_misuse("%s: on x86 the register must be DR_REG_XAX", __func__);
	put_flags_into_rax(PLACE(drcontext, ilist, where));
}

void dr_restore_arith_flags_from_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	if (reg != DR_REG_RAX)
		host_misuse("%s: on x86 the register must be DR_REG_XAX", __func__);
	put_flags_from_rax(PLACE(drcontext, ilist, where));
}

reg_t dr_merge_arith_flags(reg_t cur_xflags, reg_t saved_xflag)
{
	reg_t saved = (saved_xflag >> 8 & 0xff) | (saved_xflag & 1 ? EFLAGS_OF : 0);
	return (cur_xflags & ~(reg_t)EFLAGS_ARITH) | (saved & EFLAGS_ARITH);
}

static opnd_t checked_area(opnd_t buf, const char *caller)
{
	if (!opnd_is_memory_reference(buf) || opnd_get_size(buf) != OPSZ_512)
		host_misuse("%s: the buffer must be memory of OPSZ_512", caller);
	return buf;
}

void dr_insert_save_fpstate(void *drcontext, instrlist_t *ilist, instr_t *where, opnd_t buf)
{
	PUT(PLACE(drcontext, ilist, where), fxsave64, checked_area(buf, __func__));
	PUT(PLACE(drcontext, ilist, where), fninit);
}

void dr_insert_restore_fpstate(void *drcontext, instrlist_t *ilist, instr_t *where, opnd_t buf)
{
	PUT(PLACE(drcontext, ilist, where), fxrstor64, checked_area(buf, __func__));
}

static opnd_t raw_slot(reg_id_t segment, uint offset, const char *caller)
{
	if (segment != DR_SEG_GS || offset < GS_RAW_TLS || offset >= GS_THREAD)
		host_misuse("%s: the register and the offset must come from dr_raw_tls_calloc", caller);
	return gs_word((int)offset);
}

opnd_t dr_raw_tls_opnd(void *drcontext, reg_id_t tls_register, uint tls_offs)
{
	(void)drcontext;
	return raw_slot(tls_register, tls_offs, __func__);
}

void dr_insert_read_raw_tls(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t tls_register,
			    uint tls_offs, reg_id_t reg)
{
	put_load(PLACE(drcontext, ilist, where), raw_slot(tls_register, tls_offs, __func__), reg, __func__);
}

void dr_insert_write_raw_tls(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t tls_register,
			     uint tls_offs, reg_id_t reg)
{
	put_store(PLACE(drcontext, ilist, where), raw_slot(tls_register, tls_offs, __func__), reg, __func__);
}

bool dr_insert_get_seg_base(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t seg, reg_id_t reg)
{
	enum gpr to = checked_gpr(reg, __func__);
	if (!reg_is_segment(seg))
		return false;
	if (seg == DR_SEG_FS)
		PUT(PLACE(drcontext, ilist, instr), rdfsbase, whole(to));
	else // a program that sets %gs is refused
		put_constant(PLACE(drcontext, ilist, instr), to, 0);
	return true;
}

reg_id_t dr_get_stolen_reg(void)
{
	return DR_REG_NULL;
}

bool dr_insert_get_stolen_reg_value(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t reg)
{
	(void)drcontext, (void)ilist, (void)instr, (void)reg;
	return false;
}

bool dr_insert_set_stolen_reg_value(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t reg)
{
	return dr_insert_get_stolen_reg_value(drcontext, ilist, instr, reg);
}
