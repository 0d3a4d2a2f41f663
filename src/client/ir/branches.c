// Control transfers and conditions.
#include "client/ir/internal.h"

_Static_assert(OP_jecxz == OP_loopne + 3 && OP_iret == OP_jecxz + 12 && OP_jnle == OP_jo_short + 31,
	       "the generator orders these");

// The opcode, or OP_UNDECODED for what is known to transfer nothing.
static inline int transfer_of(instr_t *instr)
{
	return instr->state & IS_PLAIN ? OP_UNDECODED : opcode_of(instr);
}

static bool is_jcc(int opcode)
{
	return is_between(opcode, OP_jo_short, OP_jnle);
}

bool instr_is_cti(instr_t *instr)
{
	int opcode = transfer_of(instr);
	return is_between(opcode, OP_loopne, OP_iret) || is_jcc(opcode);
}

bool instr_is_cti_loop(instr_t *instr)
{
	return is_between(transfer_of(instr), OP_loopne, OP_jecxz);
}

bool instr_is_cbr(instr_t *instr)
{
	return is_jcc(transfer_of(instr)) || instr_is_cti_loop(instr);
}

bool instr_is_near_ubr(instr_t *instr)
{
	return is_between(transfer_of(instr), OP_jmp, OP_jmp_short);
}

bool instr_is_ubr(instr_t *instr)
{
	return instr_is_near_ubr(instr) || instr->opcode == OP_jmp_far;
}

bool instr_is_mbr(instr_t *instr)
{
	return instr_is_call_indirect(instr) || instr->opcode == OP_jmp_ind ||
	       is_between(instr->opcode, OP_jmp_far_ind, OP_iret);
}

bool instr_is_jump_mem(instr_t *instr)
{
	return transfer_of(instr) == OP_jmp_ind && opnd_is_memory_reference(instr_get_target(instr));
}

bool instr_is_call(instr_t *instr)
{
	return is_between(transfer_of(instr), OP_call, OP_call_far_ind);
}

bool instr_is_near_call_direct(instr_t *instr)
{
	return transfer_of(instr) == OP_call;
}

bool instr_is_call_direct(instr_t *instr)
{
	return transfer_of(instr) == OP_call || instr->opcode == OP_call_far;
}

bool instr_is_call_indirect(instr_t *instr)
{
	return transfer_of(instr) == OP_call_ind || instr->opcode == OP_call_far_ind;
}

bool instr_is_return(instr_t *instr)
{
	return is_between(transfer_of(instr), OP_ret, OP_iret);
}

bool instr_is_far_abs_cti(instr_t *instr)
{
	return transfer_of(instr) == OP_call_far || instr->opcode == OP_jmp_far;
}

bool instr_is_far_cti(instr_t *instr)
{
	int opcode = transfer_of(instr);
	return instr_is_far_abs_cti(instr) || opcode == OP_call_far_ind || opcode == OP_jmp_far_ind ||
	       opcode == OP_ret_far || opcode == OP_iret;
}

bool instr_is_cti_short(instr_t *instr)
{
	return instr_is_cti_loop(instr) || instr->opcode == OP_jmp_short ||
	       is_between(instr->opcode, OP_jo_short, OP_jnle_short);
}

bool instr_is_exit_cti(instr_t *instr)
{
	return instr_is_app(instr) && (instr_is_cbr(instr) || instr_is_ubr(instr)) &&
	       opnd_is_pc(instr_get_target(instr));
}

bool instr_is_interrupt(instr_t *instr)
{
	return transfer_of(instr) == OP_int;
}

int instr_get_interrupt_number(instr_t *instr)
{
	DR_IR_NEEDS(instr_is_interrupt(instr), "an int instruction");
	return (byte)opnd_get_immed_int(instr_get_src(instr, 0));
}

bool instr_is_syscall(instr_t *instr)
{
	int opcode = transfer_of(instr);
	return opcode == OP_syscall || opcode == OP_sysenter ||
	       (opcode == OP_int && instr_get_interrupt_number(instr) == 0x80);
}

opnd_t instr_get_target(instr_t *instr)
{
	DR_IR_NEEDS((instr_is_cti(instr) || instr->opcode == OP_xbegin) && instr_num_srcs(instr),
		    "a control transfer");
	return sources_of(instr)[0];
}

void instr_set_target(instr_t *instr, opnd_t target)
{
	DR_IR_NEEDS((instr_is_cti(instr) || instr->opcode == OP_xbegin) && instr_num_srcs(instr),
		    "a control transfer");
	instr_set_src(instr, 0, target);
}

app_pc instr_get_branch_target_pc(instr_t *instr)
{
	DR_IR_NEEDS(instr_num_srcs(instr) && opnd_is_pc(sources_of(instr)[0]), "a branch to an address");
	return opnd_get_pc(sources_of(instr)[0]);
}

void instr_set_branch_target_pc(instr_t *instr, app_pc pc)
{
	instr_set_target(instr, opnd_create_pc(pc));
}

void instr_invert_cbr(instr_t *instr)
{
	DR_IR_NEEDS(is_jcc(opcode_of(instr)), "a branch on the flags");
	instr_set_opcode(instr, OP_jo_short + ((instr->opcode - OP_jo_short) ^ 1));
	if (instr->prefixes & (PREFIX_JCC_TAKEN | PREFIX_JCC_NOT_TAKEN))
		instr->prefixes ^= PREFIX_JCC_TAKEN | PREFIX_JCC_NOT_TAKEN;
}

instr_t *instr_convert_short_meta_jmp_to_long(void *drcontext, instrlist_t *ilist, instr_t *instr)
{
	DR_IR_NEEDS(instr_is_meta(instr) && instr_is_cti_short(instr), "a short branch that is meta");
	if (!instr_is_cti_loop(instr)) {
		instr_set_opcode(instr, instr->opcode == OP_jmp_short ? OP_jmp
								      : instr->opcode - OP_jo_short + OP_jo);
		return instr;
	}
	instr_t *taken = INSTR_CREATE_jmp(drcontext, instr_get_target(instr)),
		*end = INSTR_CREATE_label(drcontext);
	instr_t *added[] = { end, taken, INSTR_CREATE_jmp_short(drcontext, opnd_create_instr(end)) };
	instr_set_target(instr, opnd_create_instr(taken));
	for (int i = 0; i < 3; i++) {
		instr_set_meta(added[i]);
		instrlist_postinsert(ilist, instr, instr_set_translation(added[i], instr->translation));
	}
	return taken;
}

dr_pred_type_t instr_get_predicate(instr_t *instr)
{
	opcode_of(instr);
	return instr->predicate;
}

instr_t *instr_set_predicate(instr_t *instr, dr_pred_type_t predicate)
{
	operands_of(instr);
	instr->predicate = predicate;
	instr->form = NULL; // its effects may differ now
	return instr;
}

bool instr_predicate_is_cond(dr_pred_type_t predicate)
{
	return predicate != DR_PRED_NONE;
}

bool instr_is_predicated(instr_t *instr)
{
	return instr_predicate_is_cond(instr_get_predicate(instr));
}

static bool holds(dr_pred_type_t predicate, reg_t eflags)
{
	bool is_zero = eflags & EFLAGS_ZF, is_less = !(eflags & EFLAGS_SF) != !(eflags & EFLAGS_OF);
	const bool conditions[] = {
		eflags & EFLAGS_OF, eflags & EFLAGS_CF, is_zero, (eflags & EFLAGS_CF) || is_zero,
		eflags & EFLAGS_SF, eflags & EFLAGS_PF, is_less, is_less || is_zero
	};
	unsigned code = predicate - DR_PRED_O;
	return conditions[code / 2] != (code & 1);
}

dr_pred_trigger_t instr_predicate_triggered(instr_t *instr, dr_mcontext_t *mc)
{
	dr_pred_type_t predicate = instr_get_predicate(instr);
	if (predicate == DR_PRED_NONE)
		return DR_PRED_TRIGGER_NOPRED;
	if (predicate != DR_PRED_COMPLEX)
		return holds(predicate, mc->xflags) ? DR_PRED_TRIGGER_MATCH : DR_PRED_TRIGGER_MISMATCH;
	// These do nothing if their count, or their operand, is 0.
	opnd_t decisive = opnd_create_null();
	if (is_repeated_opcode(instr->opcode) || instr->opcode == OP_bsf || instr->opcode == OP_bsr)
		decisive = instr_get_src(instr, (uint)instr_num_srcs(instr) - 1);
	if (!opnd_is_reg(decisive))
		return DR_PRED_TRIGGER_UNKNOWN;
	return reg_get_value(decisive.base, mc) ? DR_PRED_TRIGGER_MATCH : DR_PRED_TRIGGER_MISMATCH;
}

bool instr_jcc_taken(instr_t *instr, reg_t eflags)
{
	DR_IR_NEEDS(is_jcc(opcode_of(instr)), "a branch on the flags");
	return holds(DR_PRED_O + (instr->opcode - OP_jo_short) % 16, eflags);
}

int instr_cmovcc_to_jcc(int opcode)
{
	DR_IR_NEEDS(is_between(opcode, OP_FIRST, OP_LAST) && !is_jcc(opcode) &&
			    is_between(opcode_facts[opcode].predicate, DR_PRED_O, DR_PRED_NLE),
		    "a conditional move");
	return OP_jo + opcode_facts[opcode].predicate - DR_PRED_O;
}

bool instr_cmovcc_triggered(instr_t *instr, reg_t eflags)
{
	return holds(DR_PRED_O + instr_cmovcc_to_jcc(opcode_of(instr)) - OP_jo, eflags);
}
