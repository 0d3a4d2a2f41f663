// An assembler for position-independent code, over Zydis's encoder.
//
// Code is written a routine at a time into three sections, which assemble_routine() lays out one after the
// other with the shortest jumps it finds. Labels belong to the whole output. The first instruction that
// cannot be encoded is remembered and reported by assemble_finish(), so callers read like a listing.
#pragma once

#include <Zydis/Mnemonic.h>

#include "arch/x86_64/convention.h"
#include "arch/x86_64/emit.h"
#include "base/error.h"

enum operand_kind { OPERAND_NONE, OPERAND_REGISTER, OPERAND_MEMORY, OPERAND_IMMEDIATE };

struct operand {
	uint8_t kind;
	uint8_t size;
	uint8_t base, index; // enum gpr, or GPR_COUNT for none; a register operand is its `base`
	bool in_gs;
	int64_t value; // the immediate or the displacement
};

static inline struct operand reg(enum gpr r)
{
	return (struct operand){ .kind = OPERAND_REGISTER, .size = 8, .base = r };
}

static inline struct operand imm(int64_t value)
{
	return (struct operand){ .kind = OPERAND_IMMEDIATE, .size = 8, .value = value };
}

static inline struct operand mem(enum gpr base, int64_t offset)
{
	return (struct operand){
		.kind = OPERAND_MEMORY, .size = 8, .base = base, .index = GPR_COUNT, .value = offset
	};
}

static inline struct operand gs_mem(int64_t offset)
{
	struct operand memory = mem(GPR_COUNT, offset);
	memory.in_gs = true;
	return memory;
}

// The index counts elements of the operand's size.
static inline struct operand indexed(struct operand memory, enum gpr index)
{
	memory.index = index;
	return memory;
}

// The low bytes of a register, or the first in memory.
static inline struct operand sized(struct operand operand, unsigned size)
{
	operand.size = size;
	return operand;
}

static inline struct operand reg32(enum gpr r)
{
	return sized(reg(r), 4);
}

static inline bool is_register(struct operand operand, enum gpr r)
{
	return operand.kind == OPERAND_REGISTER && operand.base == r;
}

static inline bool fits_32(int64_t value)
{
	return value == (int32_t)value;
}

// As encoded in jcc and setcc: the low bit negates.
enum jump_condition {
	IF_ABOVE = 0x7,
	IF_EQUAL = 0x4,
	IF_UNEQUAL = 0x5,
	IF_LESS = 0xc,
	IF_AT_LEAST = 0xd,
	IF_AT_MOST = 0xe,
	IF_GREATER = 0xf,
	ALWAYS = 0x10,
};

// The head is for a prologue that depends on the rest, and so is written last.
enum code_section { SECTION_HEAD, SECTION_HOT, SECTION_COLD, SECTION_COUNT };

struct assembly_section {
	struct emitter code; // without the references
	VECTOR(struct label_reference) references;
	VECTOR(struct label_binding) bindings;
};

// A zeroed one is ready.
struct assembler {
	struct emitter output;
	struct assembly_section sections[SECTION_COUNT];
	enum code_section section;
	VECTOR(uint64_t) labels;                // offsets in the output, once their routine is laid out
	VECTOR(struct label_reference) pending; // four-byte distances in the output
	// Sets of GPR_BIT, which callers may clear. Both gain each register that an instruction writes.
	// `unknown` also gains all of them wherever control may arrive from elsewhere.
	uint32_t written, unknown;
	ZydisMnemonic refused;
};

// Operands are in Intel's order, destination first.
void assemble(struct assembler *a, ZydisMnemonic mnemonic, const struct operand operands[3]);
#define ASSEMBLE(a, mnemonic, ...) \
	assemble(a, ZYDIS_MNEMONIC_##mnemonic, (const struct operand[3]){ __VA_ARGS__ })

// Encodes one instruction apart from any routine. Returns its size, or 0 if there is no such instruction.
size_t assemble_alone(uint8_t bytes[15], ZydisMnemonic mnemonic, const struct operand operands[3]);
void assemble_bytes(struct assembler *a, const void *bytes, size_t size);
void assemble_set(struct assembler *a, enum jump_condition condition, enum gpr low_byte);

uint32_t assemble_new_labels(struct assembler *a, uint32_t count); // returns the first
uint32_t assemble_new_label(struct assembler *a);
void assemble_bind(struct assembler *a, uint32_t label);
// The label must be bound in the same routine. A jump to what comes next takes no bytes.
void assemble_jump(struct assembler *a, enum jump_condition condition, uint32_t label);
// Four bytes that hold the distance from their end to the label.
void assemble_distance(struct assembler *a, uint32_t label);
void assemble_call(struct assembler *a, uint32_t label);

// Returns the section that was in use.
enum code_section assemble_into(struct assembler *a, enum code_section section);
// Appends the sections to the output and empties them. Returns the offset of the first byte.
uint64_t assemble_routine(struct assembler *a, size_t alignment);
bool assemble_finish(struct assembler *a, struct error *err);
void assembler_free(struct assembler *a);
