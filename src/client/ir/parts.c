// Reading and setting an instruction's marks, opcode, operands and prefixes.
#include "client/ir/internal.h"

instr_t *instr_get_next_app(instr_t *instr)
{
	do
		instr = instr->next;
	while (instr && instr_is_meta(instr));
	return instr;
}

instr_t *instr_get_prev_app(instr_t *instr)
{
	do
		instr = instr->prev;
	while (instr && instr_is_meta(instr));
	return instr;
}

static void mark(instr_t *instr, ushort bit, bool is_set)
{
	instr->marks = is_set ? instr->marks | bit : instr->marks & ~bit;
}

void instr_set_ok_to_mangle(instr_t *instr, bool is_app)
{
	mark(instr, INSTR_MARK_META, !is_app);
}

void instr_set_meta_no_translation(instr_t *instr)
{
	instr_set_meta(instr);
	instr->translation = NULL;
}

bool instr_is_meta_may_fault(instr_t *instr)
{
	return instr_is_meta(instr) && (instr->marks & INSTR_MARK_MAY_FAULT);
}

void instr_set_meta_may_fault(instr_t *instr, bool may_fault)
{
	instr_set_meta(instr);
	mark(instr, INSTR_MARK_MAY_FAULT, may_fault);
}

bool instr_ok_to_emit(instr_t *instr)
{
	return !(instr->marks & INSTR_MARK_NOT_EMITTED);
}

void instr_set_ok_to_emit(instr_t *instr, bool emit)
{
	mark(instr, INSTR_MARK_NOT_EMITTED, !emit);
}

dr_instr_label_data_t *instr_get_label_data_area(instr_t *instr)
{
	return instr_is_label(instr) ? &instr->label_data : NULL;
}

void instr_set_label_callback(instr_t *instr, instr_label_callback_t callback)
{
	DR_IR_NEEDS(instr_is_label(instr), "a label");
	instr->label_callback = callback;
}

void instr_clear_label_callback(instr_t *instr)
{
	DR_IR_NEEDS(instr_is_label(instr), "a label");
	instr->label_callback = NULL;
}

bool instr_valid(instr_t *instr)
{
	return instr->opcode != OP_INVALID;
}

bool instr_opcode_valid(instr_t *instr)
{
	return opcode_of(instr) != OP_INVALID && instr->opcode != OP_UNDECODED;
}

int instr_get_opcode(instr_t *instr)
{
	return opcode_of(instr);
}

void instr_set_opcode(instr_t *instr, int opcode)
{
	DR_IR_NEEDS(is_between(opcode, OP_INVALID, OP_LAST), "an opcode");
	operands_to_change(instr);
	if (opcode == OP_LABEL && !instr_is_label(instr))
		memset(resize_operands(instr, 0, 0), 0, sizeof(instr->operands));
	if (instr->predicate == opcode_facts[instr->opcode].predicate)
		instr->predicate = opcode_facts[opcode].predicate;
	instr->opcode = (ushort)opcode;
}

bool instr_operands_valid(instr_t *instr)
{
	operands_of(instr);
	return instr->state & HAS_OPERANDS;
}

void instr_set_operands_valid(instr_t *instr, bool valid)
{
	operands_of(instr);
	instr->state = valid ? instr->state | HAS_OPERANDS : instr->state & ~HAS_OPERANDS;
}

int instr_num_srcs(instr_t *instr)
{
	operands_of(instr);
	return instr->num_srcs;
}

int instr_num_dsts(instr_t *instr)
{
	operands_of(instr);
	return instr->num_dsts;
}

void instr_set_num_opnds(void *drcontext, instr_t *instr, int num_dsts, int num_srcs)
{
	(void)drcontext;
	DR_IR_NEEDS(is_between(num_dsts, 0, MAX_DST_OPNDS) && is_between(num_srcs, 0, MAX_SRC_OPNDS),
		    "at most 8 operands of each kind");
	DR_IR_NEEDS(!instr_is_label(instr) || num_dsts + num_srcs == 0, "an instruction that is no label");
	operands_to_change(instr);
	memset(resize_operands(instr, num_dsts, num_srcs), 0, (size_t)(num_dsts + num_srcs) * sizeof(opnd_t));
}

opnd_t instr_get_src(instr_t *instr, uint position)
{
	const opnd_t *sources = sources_of(instr);
	DR_IR_NEEDS(position < instr->num_srcs, "a position below instr_num_srcs()");
	return sources[position];
}

opnd_t instr_get_dst(instr_t *instr, uint position)
{
	const opnd_t *operands = operands_of(instr);
	DR_IR_NEEDS(position < instr->num_dsts, "a position below instr_num_dsts()");
	return operands[position];
}

void instr_set_src(instr_t *instr, uint position, opnd_t opnd)
{
	opnd_t *operands = operands_to_change(instr);
	DR_IR_NEEDS(position < instr->num_srcs, "a position below instr_num_srcs()");
	operands[instr->num_dsts + position] = opnd;
}

void instr_set_dst(instr_t *instr, uint position, opnd_t opnd)
{
	opnd_t *operands = operands_to_change(instr);
	DR_IR_NEEDS(position < instr->num_dsts, "a position below instr_num_dsts()");
	operands[position] = opnd;
}

static void remove_operands(instr_t *instr, uint start, uint end)
{
	opnd_t *operands = operands_to_change(instr);
	memmove(operands + start, operands + end, ((uint)operand_count(instr) - end) * sizeof(opnd_t));
}

void instr_remove_srcs(void *drcontext, instr_t *instr, uint start, uint end)
{
	(void)drcontext;
	DR_IR_NEEDS(start <= end && end <= (uint)instr_num_srcs(instr), "a range of the sources");
	remove_operands(instr, instr->num_dsts + start, instr->num_dsts + end);
	instr->num_srcs -= end - start;
}

void instr_remove_dsts(void *drcontext, instr_t *instr, uint start, uint end)
{
	(void)drcontext;
	DR_IR_NEEDS(start <= end && end <= (uint)instr_num_dsts(instr), "a range of the destinations");
	remove_operands(instr, start, end);
	instr->num_dsts -= end - start;
}

bool instr_replace_src_opnd(instr_t *instr, opnd_t old_opnd, opnd_t new_opnd)
{
	for (int i = 0; i < instr_num_srcs(instr); i++) {
		if (opnd_same(sources_of(instr)[i], old_opnd) ||
		    opnd_same_address(sources_of(instr)[i], old_opnd)) {
			instr_set_src(instr, (uint)i, new_opnd);
			return true;
		}
	}
	return false;
}

bool instr_replace_reg_resize(instr_t *instr, reg_id_t old_reg, reg_id_t new_reg)
{
	bool has_replaced = false;
	for (int i = 0; i < operand_count(instr); i++)
		has_replaced |= opnd_replace_reg_resize(&operands_of(instr)[i], old_reg, new_reg);
	if (has_replaced)
		operands_to_change(instr);
	return has_replaced;
}

void instr_shrink_to_16_bits(instr_t *instr)
{
	opnd_t *operands = operands_to_change(instr);
	for (int i = 0; i < operand_count(instr); i++)
		operands[i] = opnd_shrink_to_16_bits(operands[i]);
}

void instr_shrink_to_32_bits(instr_t *instr)
{
	opnd_t *operands = operands_to_change(instr);
	for (int i = 0; i < operand_count(instr); i++)
		operands[i] = opnd_shrink_to_32_bits(operands[i]);
}

uint instr_get_prefixes(instr_t *instr)
{
	opcode_of(instr);
	return instr->prefixes;
}

void instr_set_prefixes(instr_t *instr, uint prefixes)
{
	operands_to_change(instr);
	instr->prefixes = (ushort)prefixes;
}

bool instr_get_prefix_flag(instr_t *instr, uint prefix)
{
	return instr_get_prefixes(instr) & prefix;
}

instr_t *instr_set_prefix_flag(instr_t *instr, uint prefix)
{
	instr_set_prefixes(instr, instr_get_prefixes(instr) | prefix);
	return instr;
}

instr_t *instr_set_encoding_hint(instr_t *instr, dr_encoding_hint_type_t hint)
{
	operands_to_change(instr);
	mark(instr, INSTR_MARK_EVEX, hint == DR_ENCODING_HINT_X86_EVEX);
	return instr;
}

bool instr_has_encoding_hint(instr_t *instr, dr_encoding_hint_type_t hint)
{
	return hint == DR_ENCODING_HINT_X86_EVEX && (instr->marks & INSTR_MARK_EVEX);
}

bool instr_set_isa_mode(instr_t *instr, dr_isa_mode_t mode)
{
	(void)instr;
	return mode == DR_ISA_AMD64;
}

dr_isa_mode_t instr_get_isa_mode(instr_t *instr)
{
	(void)instr;
	return DR_ISA_AMD64;
}

void instr_set_x86_mode(instr_t *instr, bool x86)
{
	(void)instr;
	DR_IR_NEEDS(!x86, "false: 32-bit code is not supported");
}

bool instr_get_x86_mode(instr_t *instr)
{
	(void)instr;
	return false;
}

bool instr_same(instr_t *a, instr_t *b)
{
	if (opcode_of(a) != opcode_of(b) || a->prefixes != b->prefixes ||
	    instr_num_dsts(a) != instr_num_dsts(b) || a->num_srcs != b->num_srcs)
		return false;
	for (int i = 0; i < operand_count(a); i++)
		if (!opnd_same(operands_of(a)[i], operands_of(b)[i]))
			return false;
	return true;
}
