// What Zydis decoded, in the interface's terms. The generator of shapes uses this too, so that decoding, the
// macros and encoding agree on each instruction's operands.
#pragma once

#include <Zydis/Zydis.h>

#include "dr_ir_instr.h"

enum { MOST_OPERANDS = MAX_DST_OPNDS + MAX_SRC_OPNDS };

// An operand in memory keeps its ZydisBroadcastMode in the high byte of `aux`.
enum { BROADCAST_SHIFT = 8 };

struct meaning {
	ZydisDecodedInstruction z;
	ZydisDecodedOperand z_operands[ZYDIS_MAX_OPERAND_COUNT];
	uint8_t displacement_scale;

	uint16_t opcode, prefixes;
	uint8_t predicate, num_dsts, num_srcs;
	uint32_t eflags;
	opnd_t operands[MOST_OPERANDS]; // destinations, then sources; addresses as if it were at 0
	uint8_t sources[MOST_OPERANDS]; // for each, which of Zydis's it is
};

// False if the bytes are no instruction. It reads no more of them than it needs.
bool meaning_of(const uint8_t *bytes, struct meaning *meaning);

ZydisInstructionAttributes zydis_prefixes(uint16_t prefixes);
ZydisRegister zydis_register(reg_id_t reg);

static inline bool is_string_opcode(int opcode)
{
	return opcode >= OP_ins && opcode <= OP_repne_scas;
}

static inline bool is_repeated_opcode(int opcode)
{
	return is_string_opcode(opcode) && opcode != OP_ins && opcode != OP_outs && opcode != OP_movs &&
	       opcode != OP_stos && opcode != OP_lods && opcode != OP_cmps && opcode != OP_scas;
}

static inline int64_t sign_extend(int64_t value, unsigned bytes)
{
	return bytes >= 8 ? value : (int64_t)((uint64_t)value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}
