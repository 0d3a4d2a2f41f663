// What is known of each opcode, from the tables that generate/shapes.c writes.
#pragma once

#include "client/ir/meaning.h"

enum {
	KIND_MMX = 1 << 0,
	KIND_SSE = 1 << 1,
	KIND_SSE2 = 1 << 2,
	KIND_SSE3 = 1 << 3,
	KIND_SSSE3 = 1 << 4,
	KIND_SSE41 = 1 << 5,
	KIND_SSE42 = 1 << 6,
	KIND_SSE4A = 1 << 7,
	KIND_3DNOW = 1 << 8,
	KIND_VEX = 1 << 9, // or EVEX or XOP: it clears the rest of a vector register that it writes
	KIND_OPMASK = 1 << 10,
	KIND_GATHER = 1 << 11,
	KIND_SCATTER = 1 << 12,
	KIND_PREFETCH = 1 << 13,
	KIND_XSAVE = 1 << 14,      // or restore
	KIND_SHIFT = 1 << 15,      // or rotate: by 0 it leaves the flags alone
	KIND_MASKED = 1 << 16,     // its first source may be a mask
	KIND_WIDE_INDEX = 1 << 17, // a gather or scatter whose indices have 64 bits
};

struct opcode_facts {
	uint32_t eflags;
	uint32_t kinds;
	uint16_t category; // but for loads and stores
	uint16_t first_shape;
	uint8_t shape_count;
	uint8_t predicate;
};

// One way in which an opcode's operands correspond to those of one of Zydis's mnemonics.
struct shape {
	uint16_t mnemonic;
	uint16_t memory_bytes; // what Zydis is to be told, if not the operand's size
	uint8_t num_dsts, num_srcs;
	uint8_t count;                             // of Zydis's operands
	uint8_t slots[ZYDIS_ENCODER_MAX_OPERANDS]; // for each, which of ours it is
	uint8_t unsigned_slots;                    // a bit for each
	uint8_t is4_slots;                         // likewise: registers in an immediate's high half
	bool is_evex;
	bool is_far;
};

extern const struct opcode_facts opcode_facts[OP_AFTER_LAST];
extern const struct shape shapes[];
