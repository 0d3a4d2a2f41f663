// What instructions do to flags and registers.
#include "client/ir/internal.h"

static bool skips_destinations(dr_pred_type_t predicate, dr_opnd_query_flags_t flags)
{
	return predicate != DR_PRED_NONE && !(flags & DR_QUERY_INCLUDE_COND_DSTS);
}

// A conditional move reads its source in any case, and so does a bit scan.
static bool skips_sources(instr_t *instr, dr_opnd_query_flags_t flags)
{
	return !(flags & DR_QUERY_INCLUDE_COND_SRCS) && instr_get_predicate(instr) == DR_PRED_COMPLEX &&
	       instr->opcode != OP_bsf && instr->opcode != OP_bsr;
}

static uint16_t gpr_bit(reg_id_t reg)
{
	return reg_is_gpr(reg) ? (uint16_t)(1U << gpr_index(reg)) : 0;
}

// Whether a shift by that much changes the flags.
static bool always_shifts(int opcode, int num_dsts, int num_srcs, const opnd_t *operands)
{
	int place = num_dsts + (opcode == OP_shld || opcode == OP_shrd);
	return place < num_dsts + num_srcs && opnd_is_immed_int(operands[place]) &&
	       (operands[place].value & 31);
}

struct ir_effects effects_of_operands(int opcode, dr_pred_type_t predicate, int num_dsts, int num_srcs,
				      const opnd_t *operands)
{
	const struct opcode_facts *facts = &opcode_facts[opcode];
	struct ir_effects effects = { .eflags = facts->eflags, .all_eflags = facts->eflags };
	bool may_keep_flags = predicate != DR_PRED_NONE && opcode != OP_bsf && opcode != OP_bsr;
	if (may_keep_flags ||
	    ((facts->kinds & KIND_SHIFT) && !always_shifts(opcode, num_dsts, num_srcs, operands)))
		effects.eflags &= EFLAGS_READ_ALL;
	for (int i = 0; i < num_dsts + num_srcs && opcode != OP_nop_modrm; i++) {
		opnd_t o = operands[i];
		if (opnd_is_reg(o) && i < num_dsts) {
			effects.written |= gpr_bit(o.base);
			if (predicate == DR_PRED_NONE && o.base <= DR_REG_STOP_32)
				effects.replaced |= gpr_bit(o.base);
			continue;
		}
		effects.read |= gpr_bit(o.base) | gpr_bit(o.index);
		if (opnd_is_memory_reference(o) && opcode != OP_lea)
			*(i < num_dsts ? &effects.writes_memory : &effects.reads_memory) = true;
	}
	// The kernel, and a signal's handler, see all of them.
	if (opcode == OP_syscall || opcode == OP_sysenter || opcode == OP_int || opcode == OP_int1 ||
	    opcode == OP_int3) {
		effects.read = UINT16_MAX;
		effects.written |= gpr_bit(DR_REG_RAX);
	}
	return effects;
}

struct ir_effects ir_effects_of(instr_t *instr)
{
	int opcode = opcode_of(instr);
	const struct ir_form *form = instr->form;
	// What a shift does depends on its count, which is no part of the form.
	if (form && !((opcode_facts[opcode].kinds & KIND_SHIFT) && form->immediate.size))
		return form->effects;
	const opnd_t *operands = operands_of(instr);
	return effects_of_operands(opcode, instr->predicate, instr->num_dsts, instr->num_srcs, operands);
}

uint instr_get_opcode_eflags(int opcode)
{
	DR_IR_NEEDS(is_between(opcode, OP_INVALID, OP_LAST), "an opcode");
	return opcode_facts[opcode].eflags;
}

uint instr_get_eflags(instr_t *instr, dr_opnd_query_flags_t flags)
{
	uint eflags = opcode_facts[opcode_of(instr)].eflags;
	if ((eflags & EFLAGS_WRITE_ALL) && !(flags & DR_QUERY_INCLUDE_COND_DSTS))
		eflags = ir_effects_of(instr).eflags;
	return skips_sources(instr, flags) ? eflags & EFLAGS_WRITE_ALL : eflags;
}

uint instr_get_arith_flags(instr_t *instr, dr_opnd_query_flags_t flags)
{
	return instr_get_eflags(instr, flags);
}

static bool any_uses(const opnd_t *operands, int count, reg_id_t reg)
{
	for (int i = 0; i < count; i++)
		if (opnd_uses_reg(operands[i], reg))
			return true;
	return false;
}

bool instr_reg_in_dst(instr_t *instr, reg_id_t reg)
{
	const opnd_t *operands = operands_of(instr);
	return any_uses(operands, instr->num_dsts, reg);
}

bool instr_reg_in_src(instr_t *instr, reg_id_t reg)
{
	const opnd_t *sources = sources_of(instr);
	return instr->opcode != OP_nop_modrm && any_uses(sources, instr->num_srcs, reg);
}

bool instr_uses_reg(instr_t *instr, reg_id_t reg)
{
	return instr_reg_in_dst(instr, reg) || instr_reg_in_src(instr, reg);
}

bool instr_uses_fp_reg(instr_t *instr)
{
	for (int i = 0; i < operand_count(instr); i++)
		if (reg_is_fp(operands_of(instr)[i].base))
			return true;
	return false;
}

static bool reads(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags, bool is_exact)
{
	const opnd_t *o = operands_of(instr);
	if (skips_sources(instr, flags) || instr->opcode == OP_nop_modrm || reg == DR_REG_NULL)
		return false;
	for (int i = 0; i < instr->num_dsts + instr->num_srcs; i++) {
		if (i < instr->num_dsts && opnd_is_reg(o[i]))
			continue;
		if (is_exact ? (o[i].base == reg && !opnd_is_reg_partial(o[i])) || o[i].index == reg ||
				       o[i].segment == reg
			     : opnd_uses_reg(o[i], reg))
			return true;
	}
	return false;
}

static bool writes(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags, bool is_exact)
{
	const opnd_t *o = operands_of(instr);
	if (skips_destinations(instr->predicate, flags))
		return false;
	for (int i = 0; i < instr->num_dsts; i++)
		if (opnd_is_reg(o[i]) &&
		    (is_exact ? o[i].base == reg && !o[i].size : opnd_uses_reg(o[i], reg)))
			return true;
	return false;
}

bool instr_reads_from_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags)
{
	return reads(instr, reg, flags, false);
}

bool instr_reads_from_exact_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags)
{
	return reads(instr, reg, flags, true);
}

bool instr_writes_to_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags)
{
	return writes(instr, reg, flags, false);
}

bool instr_writes_to_exact_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags)
{
	return writes(instr, reg, flags, true);
}

// Whether it clears the rest of a vector register no wider than `widest`'s class.
static bool clears_above(instr_t *instr, reg_id_t widest)
{
	int opcode = opcode_of(instr);
	if (opcode == OP_vzeroupper || opcode == OP_vzeroall)
		return true;
	for (int i = 0; i < instr_num_dsts(instr) && (opcode_facts[opcode].kinds & KIND_VEX); i++)
		if (opnd_is_reg(operands_of(instr)[i]) &&
		    is_between(operands_of(instr)[i].base, DR_REG_XMM0, widest))
			return true;
	return false;
}

bool instr_zeroes_ymmh(instr_t *instr)
{
	return clears_above(instr, DR_REG_STOP_XMM);
}

bool instr_zeroes_zmmh(instr_t *instr)
{
	return clears_above(instr, DR_REG_STOP_YMM);
}
