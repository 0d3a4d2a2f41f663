// Kinds of instruction, other than control transfers.
#include "client/ir/internal.h"

static bool is_of_kind(instr_t *instr, uint32_t kinds)
{
	return opcode_facts[opcode_of(instr)].kinds & kinds;
}

uint instr_get_category(instr_t *instr)
{
	struct ir_effects effects = ir_effects_of(instr);
	uint category = opcode_facts[instr->opcode].category;
	if (effects.reads_memory || effects.writes_memory)
		category &= ~(uint)DR_INSTR_CATEGORY_MOVE;
	return category | (effects.reads_memory ? DR_INSTR_CATEGORY_LOAD : 0) |
	       (effects.writes_memory ? DR_INSTR_CATEGORY_STORE : 0);
}

const char *instr_get_category_name(dr_instr_category_t category)
{
	static const char *const names[] = { "fp",    "load", "store",   "branch", "simd",
					     "state", "move", "convert", "math",   "other" };
	if (category == DR_INSTR_CATEGORY_UNCATEGORIZED)
		return "uncategorized";
	return category <= DR_INSTR_CATEGORY_OTHER && !(category & (category - 1))
		       ? names[__builtin_ctz(category)]
		       : "";
}

bool instr_is_mov(instr_t *instr)
{
	return is_between(opcode_of(instr), OP_mov_ld, OP_mov_priv);
}

bool instr_is_mov_constant(instr_t *instr, ptr_int_t *value)
{
	if (!instr_num_dsts(instr) || !instr->num_srcs)
		return false;
	opnd_t source = sources_of(instr)[0];
	if (instr->opcode == OP_xor && opnd_same(source, operands_of(instr)[0]))
		source = OPND_CREATE_INT8(0);
	else if (!instr_is_mov(instr) || !opnd_is_immed_int(source))
		return false;
	*value = source.value;
	return true;
}

bool instr_is_mov_imm_to_tos(instr_t *instr)
{
	if (opcode_of(instr) != OP_mov_st)
		return false;
	opnd_t source = instr_get_src(instr, 0);
	return (opnd_is_immed(source) || opnd_is_near_instr(source)) &&
	       opnd_same_address(instr_get_dst(instr, 0), OPND_CREATE_MEMPTR(DR_REG_XSP, 0));
}

bool instr_is_nop(instr_t *instr)
{
	int opcode = opcode_of(instr);
	if (opcode == OP_nop || opcode == OP_nop_modrm || opcode == OP_endbr32 || opcode == OP_endbr64)
		return true;
	if (opcode != OP_mov_ld && opcode != OP_mov_st && opcode != OP_xchg && opcode != OP_lea)
		return false;
	// Writing 32 bits of a register clears the rest.
	opnd_t to = instr_get_dst(instr, 0), from = instr_get_src(instr, opcode == OP_xchg);
	if (!opnd_is_reg(to) || opnd_is_reg_32bit(to))
		return false;
	if (opcode != OP_lea)
		return opnd_same(to, from);
	return opnd_is_base_disp(from) && !from.value &&
	       ((from.base == to.base && !from.index) ||
		(!from.base && from.index == to.base && from.scale == 1));
}

bool instr_is_undefined(instr_t *instr)
{
	return opcode_of(instr) == OP_ud0 || instr->opcode == OP_ud1 || instr->opcode == OP_ud2;
}

bool instr_is_prefetch(instr_t *instr)
{
	return is_of_kind(instr, KIND_PREFETCH);
}

bool instr_is_string_op(instr_t *instr)
{
	return is_string_opcode(opcode_of(instr)) && !is_repeated_opcode(instr->opcode);
}

bool instr_is_rep_string_op(instr_t *instr)
{
	return is_repeated_opcode(opcode_of(instr));
}

bool instr_is_gather(instr_t *instr)
{
	return is_of_kind(instr, KIND_GATHER);
}

bool instr_is_scatter(instr_t *instr)
{
	return is_of_kind(instr, KIND_SCATTER);
}

bool instr_is_xsave(instr_t *instr)
{
	return is_of_kind(instr, KIND_XSAVE) && instr_writes_memory(instr);
}

bool instr_is_xrstor(instr_t *instr)
{
	return is_of_kind(instr, KIND_XSAVE) && !instr_writes_memory(instr);
}

bool instr_is_exclusive_load(instr_t *instr)
{
	(void)instr;
	return false;
}

bool instr_is_exclusive_store(instr_t *instr)
{
	(void)instr;
	return false;
}

bool instr_is_floating_type(instr_t *instr, dr_instr_category_t *type)
{
	if (!(opcode_facts[opcode_of(instr)].category & DR_INSTR_CATEGORY_FP))
		return false;
	if (type)
		*type = instr_get_category(instr);
	return true;
}

bool instr_is_floating(instr_t *instr)
{
	return instr_is_floating_type(instr, NULL);
}

bool instr_is_floating_ex(instr_t *instr, dr_fp_type_t *type)
{
	uint category = opcode_facts[opcode_of(instr)].category;
	if (type && (category & DR_INSTR_CATEGORY_FP))
		*type = category & DR_INSTR_CATEGORY_STATE     ? DR_FP_STATE
			: category & DR_INSTR_CATEGORY_MOVE    ? DR_FP_MOVE
			: category & DR_INSTR_CATEGORY_CONVERT ? DR_FP_CONVERT
							       : DR_FP_MATH;
	return category & DR_INSTR_CATEGORY_FP;
}

// Many opcodes are MMX's with its registers, and SSE2's with those of SSE.
bool instr_is_mmx(instr_t *instr)
{
	if (!is_of_kind(instr, KIND_MMX))
		return false;
	for (int i = 0; i < operand_count(instr); i++)
		if (reg_is_vector_simd(operands_of(instr)[i].base))
			return false;
	return true;
}

bool instr_is_opmask(instr_t *instr)
{
	return is_of_kind(instr, KIND_OPMASK);
}

bool instr_is_3DNow(instr_t *instr)
{
	return is_of_kind(instr, KIND_3DNOW);
}

bool instr_is_sse(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE) && !instr_is_mmx(instr);
}

bool instr_is_sse2(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE2) && !instr_is_mmx(instr);
}

bool instr_is_sse_or_sse2(instr_t *instr)
{
	return instr_is_sse(instr) || instr_is_sse2(instr);
}

bool instr_is_sse3(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE3);
}

bool instr_is_ssse3(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSSE3);
}

bool instr_is_sse41(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE41);
}

bool instr_is_sse42(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE42);
}

bool instr_is_sse4A(instr_t *instr)
{
	return is_of_kind(instr, KIND_SSE4A);
}
