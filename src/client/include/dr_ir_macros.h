// Short ways to make operands and instructions.
//
// INSTR_CREATE_name(dc, ...) takes an instruction's explicit operands in Intel's order, and adds the implicit
// ones. Its arguments may be evaluated more than once.
#pragma once

#include "dr_ir_instrlist.h"
#include "dr_ir_macros_x86.h" // generated: instr_create_1dst_2src() and its like, and most INSTR_CREATE_*

#define INSTR_XL8(instr, pc) instr_set_translation(instr, pc)
#define INSTR_PRED(instr, predicate) instr_set_predicate(instr, predicate)
#define INSTR_ENCODING_HINT(instr, hint) instr_set_encoding_hint(instr, hint)
#define LOCK(instr) instr_set_prefix_flag(instr, PREFIX_LOCK)

#define OPND_CREATE_INT8(value) opnd_create_immed_int((ptr_int_t)(value), OPSZ_1)
#define OPND_CREATE_INT16(value) opnd_create_immed_int((ptr_int_t)(value), OPSZ_2)
#define OPND_CREATE_INT32(value) opnd_create_immed_int((ptr_int_t)(value), OPSZ_4)
#define OPND_CREATE_INT64(value) opnd_create_immed_int((ptr_int_t)(value), OPSZ_8)
#define OPND_CREATE_INTPTR OPND_CREATE_INT64
#define OPND_CREATE_INT_16OR8(value) dr_ir_small_or((ptr_int_t)(value), OPSZ_2)
#define OPND_CREATE_INT_32OR8(value) dr_ir_small_or((ptr_int_t)(value), OPSZ_4)

static inline opnd_t dr_ir_small_or(ptr_int_t value, opnd_size_t size)
{
	return opnd_create_immed_int(value, value == (sbyte)value ? (opnd_size_t)OPSZ_1 : size);
}

#define OPND_CREATE_MEM8(base, disp) opnd_create_base_disp(base, DR_REG_NULL, 0, disp, OPSZ_1)
#define OPND_CREATE_MEM16(base, disp) opnd_create_base_disp(base, DR_REG_NULL, 0, disp, OPSZ_2)
#define OPND_CREATE_MEM32(base, disp) opnd_create_base_disp(base, DR_REG_NULL, 0, disp, OPSZ_4)
#define OPND_CREATE_MEM64(base, disp) opnd_create_base_disp(base, DR_REG_NULL, 0, disp, OPSZ_8)
#define OPND_CREATE_MEMPTR OPND_CREATE_MEM64
#define OPND_CREATE_ABSMEM(address, size) opnd_create_rel_addr(address, size)

// Each takes a base, an index, a scale and a displacement.
#define OPND_CREATE_MEM_lea(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_lea)
#define OPND_CREATE_MEM_invlpg(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_invlpg)
#define OPND_CREATE_MEM_clflush(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_clflush)
#define OPND_CREATE_MEM_prefetch(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_prefetch)
#define OPND_CREATE_MEM_lgdt(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_lgdt)
#define OPND_CREATE_MEM_sgdt(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_sgdt)
#define OPND_CREATE_MEM_lidt(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_lidt)
#define OPND_CREATE_MEM_sidt(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_sidt)
#define OPND_CREATE_MEM_fldenv(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_fldenv)
#define OPND_CREATE_MEM_fnstenv(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_fnstenv)
#define OPND_CREATE_MEM_fnsave(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_fnsave)
#define OPND_CREATE_MEM_frstor(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_frstor)
#define OPND_CREATE_MEM_fxsave(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_fxsave)
#define OPND_CREATE_MEM_fxrstor(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_fxrstor)
#define OPND_CREATE_MEM_ptwrite(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_ptwrite)
#define OPND_CREATE_MEM_xsave(...) opnd_create_base_disp(__VA_ARGS__, OPSZ_xsave)

#define INSTR_CREATE_label(dc) instr_create_0dst_0src(dc, OP_LABEL)
#define INSTR_CREATE_jcc(dc, opcode, target) instr_create_0dst_1src(dc, opcode, target)
#define INSTR_CREATE_jcc_short INSTR_CREATE_jcc
#define INSTR_CREATE_setcc(dc, opcode, d) instr_create_1dst_0src(dc, opcode, d)
#define INSTR_CREATE_cmovcc(dc, opcode, d, s) instr_create_1dst_1src(dc, opcode, d, s)
#define INSTR_CREATE_fcmovcc(dc, opcode, s) instr_create_1dst_1src(dc, opcode, opnd_create_reg(DR_REG_ST0), s)
#define INSTR_CREATE_ud2a INSTR_CREATE_ud2
#define INSTR_CREATE_ud2b INSTR_CREATE_ud1
#define INSTR_CREATE_nop1byte INSTR_CREATE_nop
#define INSTR_CREATE_nop2byte(dc) INSTR_CREATE_nop2byte_reg(dc, DR_REG_XDI)
#define INSTR_CREATE_nop3byte(dc) INSTR_CREATE_nop3byte_reg(dc, DR_REG_XDI)
#define INSTR_CREATE_nop3byte_reg(dc, reg) \
	INSTR_CREATE_lea(dc, opnd_create_reg(reg), OPND_CREATE_MEM_lea(reg, DR_REG_NULL, 0, 0))

static inline instr_t *INSTR_CREATE_nop2byte_reg(void *drcontext, reg_id_t reg)
{
	(void)reg;
	instr_t *instr = instr_build_bits(drcontext, OP_nop, 2);
	instr_set_raw_byte(instr, 0, 0x66);
	instr_set_raw_byte(instr, 1, 0x90);
	return instr;
}

// The names that all processors share. Only those that end in _s, and cmp, change the flags.

#define XINST_CREATE_nop INSTR_CREATE_nop
#define XINST_CREATE_debug_instr INSTR_CREATE_int3
#define XINST_CREATE_interrupt INSTR_CREATE_int
#define XINST_CREATE_move INSTR_CREATE_mov_ld
#define XINST_CREATE_load INSTR_CREATE_mov_ld
#define XINST_CREATE_load_1byte INSTR_CREATE_mov_ld
#define XINST_CREATE_load_1byte_zext4 INSTR_CREATE_movzx
#define XINST_CREATE_load_2bytes INSTR_CREATE_mov_ld
#define XINST_CREATE_load_int INSTR_CREATE_mov_imm
#define XINST_CREATE_load_simd INSTR_CREATE_movd
#define XINST_CREATE_store INSTR_CREATE_mov_st
#define XINST_CREATE_store_1byte INSTR_CREATE_mov_st
#define XINST_CREATE_store_2bytes INSTR_CREATE_mov_st
#define XINST_CREATE_store_simd INSTR_CREATE_movd
#define XINST_CREATE_jump INSTR_CREATE_jmp
#define XINST_CREATE_jump_short INSTR_CREATE_jmp_short
#define XINST_CREATE_jump_mem INSTR_CREATE_jmp_ind
#define XINST_CREATE_jump_reg INSTR_CREATE_jmp_ind
#define XINST_CREATE_jump_cond(dc, predicate, target) \
	INSTR_CREATE_jcc(dc, OP_jo + (int)(predicate) - (int)DR_PRED_O, target)
#define XINST_CREATE_call INSTR_CREATE_call
#define XINST_CREATE_call_reg INSTR_CREATE_call_ind
#define XINST_CREATE_return INSTR_CREATE_ret
#define XINST_CREATE_cmp INSTR_CREATE_cmp
#define XINST_CREATE_add_s INSTR_CREATE_add
#define XINST_CREATE_sub_s INSTR_CREATE_sub
#define XINST_CREATE_and_s INSTR_CREATE_and
#define XINST_CREATE_slr_s INSTR_CREATE_shr
#define XINST_CREATE_add(dc, d, s) XINST_CREATE_add_2src(dc, d, d, s)
#define XINST_CREATE_sub(dc, d, s) XINST_CREATE_add(dc, d, OPND_CREATE_INT32(-opnd_get_immed_int(s)))
#define XINST_CREATE_add_sll(dc, d, s1, s2, shift) \
	INSTR_CREATE_lea(dc, d, OPND_CREATE_MEM_lea(opnd_get_reg(s1), opnd_get_reg(s2), 1 << (shift), 0))

static inline instr_t *XINST_CREATE_add_2src(void *drcontext, opnd_t d, opnd_t s1, opnd_t s2)
{
	bool is_reg = opnd_is_reg(s2);
	return INSTR_CREATE_lea(drcontext, d,
				OPND_CREATE_MEM_lea(opnd_get_reg(s1),
						    is_reg ? opnd_get_reg(s2) : (reg_id_t)DR_REG_NULL, 1,
						    is_reg ? 0 : (int)opnd_get_immed_int(s2)));
}
