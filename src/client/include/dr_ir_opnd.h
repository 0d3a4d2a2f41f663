// Registers, sizes and operands.
#pragma once

#include "dr_defines.h"
#include "dr_ir_registers_x86.h" // generated: DR_REG_*, DR_SEG_*

typedef byte opnd_size_t;

// clang-format off
// Up to OPSZ_128, each is one more than its bytes.
enum {
	OPSZ_NA, OPSZ_FIRST = OPSZ_NA, OPSZ_0, OPSZ_1, OPSZ_2, OPSZ_3, OPSZ_4, OPSZ_6 = 7, OPSZ_8 = 9, OPSZ_10 = 11,
	OPSZ_12 = 13, OPSZ_14 = 15, OPSZ_15, OPSZ_16, OPSZ_20 = 21, OPSZ_24 = 25, OPSZ_28 = 29, OPSZ_32 = 33,
	OPSZ_36 = 37, OPSZ_40 = 41, OPSZ_44 = 45, OPSZ_48 = 49, OPSZ_52 = 53, OPSZ_56 = 57, OPSZ_60 = 61,
	OPSZ_64 = 65, OPSZ_94 = 95, OPSZ_108 = 109, OPSZ_128 = 129, OPSZ_192, OPSZ_256, OPSZ_512,
	OPSZ_xsave, // known only when it runs
	OPSZ_LAST,

	// A size that prefixes can vary stands for what it is without them.
	OPSZ_2_short1 = OPSZ_2, OPSZ_4_short2 = OPSZ_4, OPSZ_4_rex8_short2 = OPSZ_4, OPSZ_4_rex8 = OPSZ_4,
	OPSZ_6_irex10_short4 = OPSZ_6, OPSZ_8_short2 = OPSZ_8, OPSZ_8_short4 = OPSZ_8, OPSZ_28_short14 = OPSZ_28,
	OPSZ_108_short94 = OPSZ_108, OPSZ_4x8 = OPSZ_8, OPSZ_6x10 = OPSZ_10, OPSZ_4x8_short2 = OPSZ_8,
	OPSZ_4x8_short2xi8 = OPSZ_8, OPSZ_4_short2xi4 = OPSZ_4, OPSZ_1_reg4 = OPSZ_1, OPSZ_2_reg4 = OPSZ_2,
	OPSZ_4_reg16 = OPSZ_4, OPSZ_32_short16 = OPSZ_32, OPSZ_8_rex16 = OPSZ_8, OPSZ_8_rex16_short4 = OPSZ_8,
	OPSZ_12_rex40_short6 = OPSZ_12, OPSZ_16_vex32 = OPSZ_16, OPSZ_16_vex32_evex64 = OPSZ_16, OPSZ_8x16 = OPSZ_16,

	OPSZ_PTR = OPSZ_8, OPSZ_STACK = OPSZ_8, OPSZ_PTR_DBL = OPSZ_16, OPSZ_PTR_HALF = OPSZ_4,
	OPSZ_VARSTACK = OPSZ_8, OPSZ_REXVARSTACK = OPSZ_4, OPSZ_ret = OPSZ_8, OPSZ_call = OPSZ_8, OPSZ_lea = OPSZ_0,
	OPSZ_invlpg = OPSZ_0, OPSZ_bnd = OPSZ_0, OPSZ_xlat = OPSZ_1, OPSZ_clflush = OPSZ_1, OPSZ_prefetch = OPSZ_1,
	OPSZ_lgdt = OPSZ_10, OPSZ_sgdt = OPSZ_10, OPSZ_lidt = OPSZ_10, OPSZ_sidt = OPSZ_10, OPSZ_maskmovq = OPSZ_8,
	OPSZ_maskmovdqu = OPSZ_16, OPSZ_fldenv = OPSZ_28, OPSZ_fnstenv = OPSZ_28, OPSZ_fnsave = OPSZ_108,
	OPSZ_frstor = OPSZ_108, OPSZ_fxsave = OPSZ_512, OPSZ_fxrstor = OPSZ_512, OPSZ_ptwrite = OPSZ_4,
};

// In the order of the processor's condition codes, as OP_jo, OP_jo_short, OP_seto and OP_cmovo begin it.
typedef enum _dr_pred_type_t {
	DR_PRED_NONE, DR_PRED_O, DR_PRED_NO, DR_PRED_B, DR_PRED_NB, DR_PRED_Z, DR_PRED_NZ, DR_PRED_BE, DR_PRED_NBE,
	DR_PRED_S, DR_PRED_NS, DR_PRED_P, DR_PRED_NP, DR_PRED_L, DR_PRED_NL, DR_PRED_LE, DR_PRED_NLE,
	DR_PRED_COMPLEX, // a count or a mask decides
	DR_PRED_EQ = DR_PRED_Z, DR_PRED_NE = DR_PRED_NZ, DR_PRED_LT = DR_PRED_L, DR_PRED_GT = DR_PRED_NLE,
	DR_PRED_GE = DR_PRED_NL,
} dr_pred_type_t;

enum {
	NULL_kind, REG_kind, IMMED_INTEGER_kind, IMMED_FLOAT_kind, PC_kind, FAR_PC_kind, INSTR_kind, FAR_INSTR_kind,
	// The rest are in memory.
	BASE_DISP_kind, REL_ADDR_kind, ABS_ADDR_kind, MEM_INSTR_kind, LAST_kind,
};
// clang-format on

enum { OPND_ENCODE_ZERO_DISP = 1, OPND_FORCE_FULL_DISP = 2, OPND_SHORT_ADDR = 4 };

// Use the functions, not the fields. Those that a kind does not use are 0.
typedef struct _opnd_t {
	byte kind;
	opnd_size_t size; // of a register: only if a part of it is meant
	byte base;        // or the register
	byte index, scale, segment;
	ushort aux;      // OPND_* for base and displacement; else a selector, a shift, or a distance from an
			 // instruction
	ptr_int_t value; // an immediate, a displacement, an address or an instr_t *
} opnd_t;

// Says that `function` was not given `expected`, and ends the process.
DR_API __attribute__((noreturn, cold)) void dr_ir_misuse(const char *function, const char *expected);
#define DR_IR_NEEDS(condition, expected) \
	(__builtin_expect(!(condition), 0) ? dr_ir_misuse(__func__, expected) : (void)0)

// Registers.

DR_API const char *get_register_name(reg_id_t reg);
DR_API opnd_size_t reg_get_size(reg_id_t reg);
// The low three bits of its number in an instruction.
DR_API byte reg_get_bits(reg_id_t reg);
// Whether it needs a REX prefix's fourth bit.
DR_API bool reg_is_extended(reg_id_t reg);
// Whether it is one of the vector registers 16 to 31.
DR_API bool reg_is_avx512_extended(reg_id_t reg);
// The general or vector register that it is a part of; for any other, itself.
DR_API reg_id_t reg_to_pointer_sized(reg_id_t reg);
DR_API reg_id_t reg_resize_to_opsz(reg_id_t reg, opnd_size_t size);
DR_API reg_id_t reg_32_to_opsz(reg_id_t reg, opnd_size_t size);
DR_API reg_id_t reg_32_to_8(reg_id_t reg);
DR_API reg_id_t reg_32_to_16(reg_id_t reg);
DR_API reg_id_t reg_32_to_64(reg_id_t reg);
DR_API reg_id_t reg_64_to_32(reg_id_t reg);
DR_API bool reg_overlap(reg_id_t a, reg_id_t b);
// Which argument of a call it holds, from 0; or -1.
DR_API int reg_parameter_num(reg_id_t reg);
// General registers only. Setting needs a whole one.
DR_API reg_t reg_get_value(reg_id_t reg, dr_mcontext_t *mc);
DR_API void reg_set_value(reg_id_t reg, dr_mcontext_t *mc, reg_t value);
// General, vector and mask registers. The buffer has the register's size, or a reg_t's if that is more.
DR_API bool reg_get_value_ex(reg_id_t reg, dr_mcontext_t *mc, byte *value);
DR_API bool reg_set_value_ex(reg_id_t reg, dr_mcontext_t *mc, byte *value);

// clang-format off
#define DR_IR_REG_CLASS(name, first, last) \
	static inline bool name(reg_id_t reg) { return reg >= (first) && reg <= (last); }
DR_IR_REG_CLASS(reg_is_gpr, DR_REG_START_64, DR_REG_STOP_8)
DR_IR_REG_CLASS(reg_is_64bit, DR_REG_START_64, DR_REG_STOP_64)
DR_IR_REG_CLASS(reg_is_pointer_sized, DR_REG_START_64, DR_REG_STOP_64)
DR_IR_REG_CLASS(reg_is_32bit, DR_REG_START_32, DR_REG_STOP_32)
DR_IR_REG_CLASS(reg_is_segment, DR_REG_START_SEGMENT, DR_REG_STOP_SEGMENT)
DR_IR_REG_CLASS(reg_is_mmx, DR_REG_START_MMX, DR_REG_STOP_MMX)
DR_IR_REG_CLASS(reg_is_simd, DR_REG_START_MMX, DR_REG_STOP_ZMM)
DR_IR_REG_CLASS(reg_is_vector_simd, DR_REG_START_XMM, DR_REG_STOP_ZMM)
DR_IR_REG_CLASS(reg_is_xmm, DR_REG_START_XMM, DR_REG_STOP_YMM) // ymm too
DR_IR_REG_CLASS(reg_is_strictly_xmm, DR_REG_START_XMM, DR_REG_STOP_XMM)
DR_IR_REG_CLASS(reg_is_ymm, DR_REG_START_YMM, DR_REG_STOP_YMM)
DR_IR_REG_CLASS(reg_is_strictly_ymm, DR_REG_START_YMM, DR_REG_STOP_YMM)
DR_IR_REG_CLASS(reg_is_strictly_zmm, DR_REG_START_ZMM, DR_REG_STOP_ZMM)
DR_IR_REG_CLASS(reg_is_opmask, DR_REG_START_OPMASK, DR_REG_STOP_OPMASK)
DR_IR_REG_CLASS(reg_is_bnd, DR_REG_START_BND, DR_REG_STOP_BND)
DR_IR_REG_CLASS(reg_is_fp, DR_REG_START_FLOAT, DR_REG_STOP_FLOAT)
static inline bool reg_is_avx512(reg_id_t reg) { return reg_is_strictly_zmm(reg) || reg_is_opmask(reg) || reg_is_avx512_extended(reg); }
// No register is kept from the program.
static inline bool reg_is_stolen(reg_id_t reg) { (void)reg; return false; }
// clang-format on

// Sizes.

DR_API uint opnd_size_in_bytes(opnd_size_t size);
DR_API uint opnd_size_in_bits(opnd_size_t size);
// OPSZ_NA if there is none.
DR_API opnd_size_t opnd_size_from_bytes(uint bytes);

// Making operands.

static inline opnd_t dr_ir_operand(int kind, opnd_size_t size, reg_id_t segment, ushort aux, ptr_int_t value)
{
	opnd_t opnd = { (byte)kind, size, 0, 0, 0, (byte)segment, aux, value };
	return opnd;
}

static inline opnd_t opnd_create_reg(reg_id_t reg)
{
	DR_IR_NEEDS(reg <= DR_REG_LAST_VALID_ENUM, "a register");
	opnd_t opnd = { REG_kind, 0, (byte)reg, 0, 0, 0, 0, 0 };
	return opnd;
}

static inline opnd_t opnd_create_far_base_disp_ex(reg_id_t segment, reg_id_t base, reg_id_t index, int scale,
						  int disp, opnd_size_t size, bool encode_zero_disp,
						  bool force_full_disp, bool disp_short_addr)
{
	DR_IR_NEEDS(base <= DR_REG_LAST_VALID_ENUM && index <= DR_REG_LAST_VALID_ENUM, "registers");
	DR_IR_NEEDS(segment == DR_REG_NULL || reg_is_segment(segment), "a segment register");
	DR_IR_NEEDS(scale >= 0 && scale <= 8 && !(scale & (scale - 1)), "a scale of 0, 1, 2, 4 or 8");
	opnd_t opnd = dr_ir_operand(BASE_DISP_kind, size, segment, 0, disp);
	opnd.base = (byte)base;
	opnd.index = (byte)index;
	opnd.scale = (byte)(index == DR_REG_NULL ? 0 : scale ? scale : 1);
	opnd.aux = (ushort)((encode_zero_disp ? OPND_ENCODE_ZERO_DISP : 0) |
			    (force_full_disp ? OPND_FORCE_FULL_DISP : 0) |
			    (disp_short_addr ? OPND_SHORT_ADDR : 0));
	return opnd;
}

// The low bytes of a vector register.
DR_API opnd_t opnd_create_reg_partial(reg_id_t reg, opnd_size_t size);
DR_API opnd_t opnd_create_immed_float(float value);
// One that fits 32 bits becomes a displacement with no base.
DR_API opnd_t opnd_create_far_abs_addr(reg_id_t segment, void *address, opnd_size_t size);

// clang-format off
static inline opnd_t opnd_create_null(void) { return dr_ir_operand(NULL_kind, 0, 0, 0, 0); }
static inline opnd_t opnd_create_immed_int(ptr_int_t value, opnd_size_t size) { return dr_ir_operand(IMMED_INTEGER_kind, size, 0, 0, value); }
static inline opnd_t opnd_create_immed_uint(ptr_uint_t value, opnd_size_t size) { return opnd_create_immed_int((ptr_int_t)value, size); }
static inline opnd_t opnd_create_immed_int64(int64 value, opnd_size_t size) { return opnd_create_immed_int(value, size); }
static inline opnd_t opnd_create_pc(app_pc pc) { return dr_ir_operand(PC_kind, OPSZ_PTR, 0, 0, (ptr_int_t)pc); }
static inline opnd_t opnd_create_far_pc(ushort selector, app_pc pc) { return dr_ir_operand(FAR_PC_kind, OPSZ_6, 0, selector, (ptr_int_t)pc); }
// A branch's target; or, as an immediate, the instruction's address shifted right.
static inline opnd_t opnd_create_instr_ex(instr_t *instr, opnd_size_t size, ushort shift) { return dr_ir_operand(INSTR_kind, size, 0, shift, (ptr_int_t)instr); }
static inline opnd_t opnd_create_instr(instr_t *instr) { return opnd_create_instr_ex(instr, OPSZ_PTR, 0); }
static inline opnd_t opnd_create_far_instr(ushort selector, instr_t *instr) { return dr_ir_operand(FAR_INSTR_kind, OPSZ_6, 0, selector, (ptr_int_t)instr); }
static inline opnd_t opnd_create_mem_instr(instr_t *instr, short disp, opnd_size_t size) { return dr_ir_operand(MEM_INSTR_kind, size, 0, (ushort)disp, (ptr_int_t)instr); }
static inline opnd_t opnd_create_far_rel_addr(reg_id_t segment, void *address, opnd_size_t size) { return dr_ir_operand(REL_ADDR_kind, size, segment, 0, (ptr_int_t)address); }
static inline opnd_t opnd_create_rel_addr(void *address, opnd_size_t size) { return opnd_create_far_rel_addr(DR_REG_NULL, address, size); }
static inline opnd_t opnd_create_abs_addr(void *address, opnd_size_t size) { return opnd_create_far_abs_addr(DR_REG_NULL, address, size); }
// clang-format on

static inline opnd_t opnd_create_far_base_disp(reg_id_t segment, reg_id_t base, reg_id_t index, int scale,
					       int disp, opnd_size_t size)
{
	return opnd_create_far_base_disp_ex(segment, base, index, scale, disp, size, false, false, false);
}

static inline opnd_t opnd_create_base_disp_ex(reg_id_t base, reg_id_t index, int scale, int disp,
					      opnd_size_t size, bool encode_zero_disp, bool force_full_disp,
					      bool disp_short_addr)
{
	return opnd_create_far_base_disp_ex(DR_REG_NULL, base, index, scale, disp, size, encode_zero_disp,
					    force_full_disp, disp_short_addr);
}

static inline opnd_t opnd_create_base_disp(reg_id_t base, reg_id_t index, int scale, int disp,
					   opnd_size_t size)
{
	return opnd_create_far_base_disp(DR_REG_NULL, base, index, scale, disp, size);
}

// Kinds of operand. A far one in memory has a segment.

// clang-format off
#define DR_IR_OPND_TEST(name, condition) static inline bool name(opnd_t o) { return condition; }
DR_IR_OPND_TEST(opnd_is_null, o.kind == NULL_kind)
DR_IR_OPND_TEST(opnd_is_reg, o.kind == REG_kind)
DR_IR_OPND_TEST(opnd_is_reg_partial, o.kind == REG_kind && o.size)
DR_IR_OPND_TEST(opnd_is_reg_32bit, o.kind == REG_kind && reg_is_32bit(o.base))
DR_IR_OPND_TEST(opnd_is_reg_64bit, o.kind == REG_kind && reg_is_64bit(o.base))
DR_IR_OPND_TEST(opnd_is_reg_pointer_sized, opnd_is_reg_64bit(o))
DR_IR_OPND_TEST(opnd_is_immed_int, o.kind == IMMED_INTEGER_kind)
DR_IR_OPND_TEST(opnd_is_immed_int64, o.kind == IMMED_INTEGER_kind && o.size == OPSZ_8)
DR_IR_OPND_TEST(opnd_is_immed_float, o.kind == IMMED_FLOAT_kind)
DR_IR_OPND_TEST(opnd_is_immed, opnd_is_immed_int(o) || opnd_is_immed_float(o))
DR_IR_OPND_TEST(opnd_is_near_pc, o.kind == PC_kind)
DR_IR_OPND_TEST(opnd_is_far_pc, o.kind == FAR_PC_kind)
DR_IR_OPND_TEST(opnd_is_pc, opnd_is_near_pc(o) || opnd_is_far_pc(o))
DR_IR_OPND_TEST(opnd_is_near_instr, o.kind == INSTR_kind)
DR_IR_OPND_TEST(opnd_is_far_instr, o.kind == FAR_INSTR_kind)
DR_IR_OPND_TEST(opnd_is_instr, opnd_is_near_instr(o) || opnd_is_far_instr(o))
DR_IR_OPND_TEST(opnd_is_mem_instr, o.kind == MEM_INSTR_kind)
DR_IR_OPND_TEST(opnd_is_base_disp, o.kind == BASE_DISP_kind)
DR_IR_OPND_TEST(opnd_is_near_base_disp, opnd_is_base_disp(o) && !o.segment)
DR_IR_OPND_TEST(opnd_is_far_base_disp, opnd_is_base_disp(o) && o.segment)
DR_IR_OPND_TEST(opnd_is_vsib, opnd_is_base_disp(o) && reg_is_vector_simd(o.index))
DR_IR_OPND_TEST(opnd_is_abs_addr, o.kind == ABS_ADDR_kind || (opnd_is_base_disp(o) && !o.base && !o.index))
DR_IR_OPND_TEST(opnd_is_near_abs_addr, opnd_is_abs_addr(o) && !o.segment)
DR_IR_OPND_TEST(opnd_is_far_abs_addr, opnd_is_abs_addr(o) && o.segment)
DR_IR_OPND_TEST(opnd_is_rel_addr, o.kind == REL_ADDR_kind)
DR_IR_OPND_TEST(opnd_is_near_rel_addr, opnd_is_rel_addr(o) && !o.segment)
DR_IR_OPND_TEST(opnd_is_far_rel_addr, opnd_is_rel_addr(o) && o.segment)
DR_IR_OPND_TEST(opnd_is_memory_reference, o.kind >= BASE_DISP_kind)
DR_IR_OPND_TEST(opnd_is_near_memory_reference, opnd_is_memory_reference(o) && !o.segment)
DR_IR_OPND_TEST(opnd_is_far_memory_reference, opnd_is_memory_reference(o) && o.segment)
DR_IR_OPND_TEST(opnd_is_disp_encode_zero, opnd_is_base_disp(o) && (o.aux & OPND_ENCODE_ZERO_DISP))
DR_IR_OPND_TEST(opnd_is_disp_force_full, opnd_is_base_disp(o) && (o.aux & OPND_FORCE_FULL_DISP))
DR_IR_OPND_TEST(opnd_is_disp_short_addr, opnd_is_base_disp(o) && (o.aux & OPND_SHORT_ADDR))

// Their parts.

#define DR_IR_OPND_PART(type, name, condition, expected, field) \
	static inline type name(opnd_t o) { DR_IR_NEEDS(condition, expected); return (type)o.field; }
DR_IR_OPND_PART(reg_id_t, opnd_get_reg, opnd_is_reg(o), "a register operand", base)
DR_IR_OPND_PART(ptr_int_t, opnd_get_immed_int, opnd_is_immed_int(o), "an integer operand", value)
DR_IR_OPND_PART(int64, opnd_get_immed_int64, opnd_is_immed_int(o), "an integer operand", value)
DR_IR_OPND_PART(app_pc, opnd_get_pc, opnd_is_pc(o), "a pc operand", value)
DR_IR_OPND_PART(ushort, opnd_get_segment_selector, opnd_is_far_pc(o) || opnd_is_far_instr(o), "a far target", aux)
DR_IR_OPND_PART(instr_t *, opnd_get_instr, opnd_is_instr(o) || opnd_is_mem_instr(o), "an instruction operand", value)
DR_IR_OPND_PART(ushort, opnd_get_shift, opnd_is_near_instr(o), "an instruction operand", aux)
DR_IR_OPND_PART(short, opnd_get_mem_instr_disp, opnd_is_mem_instr(o), "an operand at an instruction", aux)
DR_IR_OPND_PART(reg_id_t, opnd_get_base, opnd_is_base_disp(o), "a base and displacement", base)
DR_IR_OPND_PART(reg_id_t, opnd_get_index, opnd_is_base_disp(o), "a base and displacement", index)
DR_IR_OPND_PART(int, opnd_get_scale, opnd_is_base_disp(o), "a base and displacement", scale)
DR_IR_OPND_PART(int, opnd_get_disp, opnd_is_base_disp(o), "a base and displacement", value)
DR_IR_OPND_PART(reg_id_t, opnd_get_segment, opnd_is_memory_reference(o), "an operand in memory", segment)
DR_IR_OPND_PART(void *, opnd_get_addr, opnd_is_abs_addr(o) || opnd_is_rel_addr(o), "an absolute or relative address", value)
// clang-format on

DR_API float opnd_get_immed_float(opnd_t opnd);
DR_API opnd_size_t opnd_get_size(opnd_t opnd);
// A register itself, or an address's base, index and segment.
DR_API int opnd_num_regs_used(opnd_t opnd);
DR_API reg_id_t opnd_get_reg_used(opnd_t opnd, int index);
// Any part of the register counts.
DR_API bool opnd_uses_reg(opnd_t opnd, reg_id_t reg);
DR_API bool opnd_same(opnd_t a, opnd_t b);
DR_API bool opnd_same_address(opnd_t a, opnd_t b);
DR_API bool opnd_share_reg(opnd_t a, opnd_t b);
// Whether writing `def` may change what `use` gives.
DR_API bool opnd_defines_use(opnd_t def, opnd_t use);
DR_API app_pc opnd_compute_address(opnd_t opnd, dr_mcontext_t *mc);

// Changing them.

DR_API void opnd_set_size(opnd_t *opnd, opnd_size_t size);
DR_API void opnd_set_disp(opnd_t *opnd, int disp);
DR_API void opnd_set_disp_ex(opnd_t *opnd, int disp, bool encode_zero_disp, bool force_full_disp,
			     bool disp_short_addr);
DR_API bool opnd_replace_reg(opnd_t *opnd, reg_id_t old_reg, reg_id_t new_reg);
// Replaces any part of `old_reg` with the same part of `new_reg`.
DR_API bool opnd_replace_reg_resize(opnd_t *opnd, reg_id_t old_reg, reg_id_t new_reg);
DR_API opnd_t opnd_invert_immed_int(opnd_t opnd);
DR_API opnd_t opnd_shrink_to_16_bits(opnd_t opnd);
DR_API opnd_t opnd_shrink_to_32_bits(opnd_t opnd);
