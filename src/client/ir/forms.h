// Decoded instructions, kept by their heads: the bytes before any displacement or immediate.
//
// Programs repeat few heads, so Zydis is asked about each only once. All threads share the answers, which
// never change, without a lock. No head begins another, and their beginnings are kept too, as forms of length
// 0. So one is found a byte at a time, and nothing past an instruction is read.
#pragma once

#include "client/ir/ir.h"
#include "client/ir/meaning.h"

// The bytes that give an operand its value.
struct field {
	uint8_t at, size; // 0 if it has none
};

struct ir_form {
	const struct ir_form *next;
	uint64_t head[2]; // with its size in the last byte
	uint16_t opcode, prefixes;
	uint8_t length, prefix_count, predicate, num_dsts, num_srcs, displacement_scale;
	struct field relative, immediate;
	struct ir_effects effects;
	struct field fields[MOST_OPERANDS];
	opnd_t operands[];
};

// NULL if the bytes are no instruction. `head_size` is at most the true size; 0 if that is unknown.
const struct ir_form *form_find(const uint8_t *bytes, size_t head_size);
// The operands of an instruction of that form, whose bytes were made for the address `origin`.
void form_operands(const struct ir_form *form, const uint8_t *bytes, app_pc origin, opnd_t *operands);
