// What the files of this folder share.
#pragma once

#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/ir/forms.h"
#include "client/ir/shapes.h"
#include "dr_ir_disassemble.h"

enum { INLINE_OPERANDS = sizeof(((instr_t *)0)->operands) / sizeof(opnd_t) };

// Running out of memory ends the process. heap_free() frees.
void *ir_allocate(size_t size) __attribute__((returns_nonnull));

// What depends on whether there is a host: hosted.c has these, and for the drdecode library alone/alone.c.
// Of DR_SEG_FS or DR_SEG_GS, as the program sees it on this thread.
reg_t ir_program_segment_base(reg_id_t segment);
// What the runtime's options ask for.
dr_disasm_flags_t ir_syntax_option(void);

void decode_opcode(instr_t *instr);
void decode_operands(instr_t *instr);
// Makes room, and keeps none of the old ones.
opnd_t *resize_operands(instr_t *instr, int num_dsts, int num_srcs);

// Gives it a block of that many bytes, which begins with those that it has.
void own_bytes(instr_t *instr, uint length);

struct ir_effects effects_of_operands(int opcode, dr_pred_type_t predicate, int num_dsts, int num_srcs,
				      const opnd_t *operands);

static inline int opcode_of(instr_t *instr)
{
	if (instr->opcode == OP_UNDECODED)
		decode_opcode(instr);
	return instr->opcode;
}

// Destinations, then sources.
static inline opnd_t *operands_of(instr_t *instr)
{
	if (!(instr->state & HAS_OPERANDS))
		decode_operands(instr);
	return instr->state & HAS_MANY ? instr->many_operands : instr->operands;
}

static inline opnd_t *sources_of(instr_t *instr)
{
	opnd_t *operands = operands_of(instr);
	return operands + instr->num_dsts;
}

static inline int operand_count(instr_t *instr)
{
	operands_of(instr);
	return instr->num_dsts + instr->num_srcs;
}

// From now on it is encoded from its operands.
static inline opnd_t *operands_to_change(instr_t *instr)
{
	opnd_t *operands = operands_of(instr);
	instr->state &= ~(HAS_BYTES | IS_PLAIN | IS_UNCHANGED);
	instr->form = NULL;
	return operands;
}

static inline bool is_between(int value, int first, int last)
{
	return value >= first && value <= last;
}

// In the processor's order, from 0 to 15, of the register that it is a part of.
static inline unsigned gpr_index(reg_id_t reg)
{
	if (reg >= DR_REG_AH && reg <= DR_REG_BH)
		return reg - DR_REG_AH;
	return reg >= DR_REG_SPL ? reg - DR_REG_SPL + 4U : (reg - DR_REG_RAX) & 15U;
}

static inline unsigned gpr_bytes(reg_id_t reg)
{
	return reg >= DR_REG_AL ? 1 : 8U >> (reg - DR_REG_RAX) / 16;
}

static inline reg_t own_segment_base(reg_id_t segment)
{
	reg_t base = 0;
	syscall(SYS_arch_prctl, segment == DR_SEG_FS ? ARCH_GET_FS : ARCH_GET_GS, &base);
	return base;
}

static inline bool names_instruction(instr_t *instr)
{
	for (int i = 0; !(instr->state & HAS_BYTES) && i < operand_count(instr); i++)
		if (opnd_is_instr(operands_of(instr)[i]) || opnd_is_mem_instr(operands_of(instr)[i]))
			return true;
	return false;
}
