// Instructions, reduced to what analysing and moving them takes.
//
// Zydis decodes. Programs repeat few forms (all of an instruction up to its displacement and immediate), so a
// decoder asks about each form once and keeps the answers in a trie, which is many times as quick.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "arch/x86_64/convention.h"

enum { LONGEST_INSTRUCTION = 15, NO_GPR = GPR_COUNT, STACK_POINTER = RSP, FRAME_POINTER = RBP };

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_BRANCH, // conditional: jcc, loop, jrcxz, xbegin
	// The rest do not fall through.
	FLOW_JUMP,
	FLOW_JUMP_INDIRECT,
	FLOW_RETURN,
	FLOW_STOP, // ud2, hlt, and far transfers
};

enum machine_operation {
	DOES_OTHER,
	DOES_MOVE,
	DOES_ADDRESS, // lea
	DOES_ADD,
	DOES_SUBTRACT,
	DOES_XOR,
	DOES_SHIFT, // and rotate
	DOES_PUSH,
	DOES_POP,
	DOES_LEAVE,
	DOES_JCC,
	DOES_SYSCALL,
	DOES_NOTHING,
	DOES_TRAP, // int3
};

struct instruction_form {
	uint8_t size;
	uint8_t flow;      // enum flow
	uint8_t operation; // enum machine_operation
	uint8_t width;     // of the operands, in bytes
	uint8_t modrm_at, displacement_at, displacement_size, immediate_at, immediate_size;
	uint8_t first, second; // the operands that are general registers of 4 or 8 bytes, or NO_GPR
	uint8_t base, index;   // of the memory operand, or NO_GPR
	bool has_memory : 1;
	bool is_pc_relative : 1; // the memory operand
	bool is_direct : 1;      // the immediate is a distance to branch
	bool is_odd : 1;         // unlike what programs contain, and so a sign of data
	bool is_unmovable : 1;
	uint16_t written;                   // general registers, a bit for each
	uint16_t flags_read, flags_written; // status flags, in their places in %eflags
};

struct instruction {
	uint64_t address;
	const uint8_t *bytes;
	struct instruction_form form;
};

struct decoder;

struct decoder *decoder_create(void);
void decoder_destroy(struct decoder *decoder);

// False if the bytes are no instruction. The result points into them.
bool decode_instruction(struct decoder *decoder, const uint8_t *bytes, size_t available, uint64_t address,
			struct instruction *instruction);
// Passes over plain instructions: those that fall through and can hold no address. Notes the size of each at
// its offset in `sizes`, and stops where one is noted already. Returns how far it came, always short of the
// end.
size_t decode_plain_run(const struct decoder *decoder, const uint8_t *bytes, size_t available,
			uint8_t *sizes);
// The size alone, or 0. For bytes that are unlikely to start an instruction: the decoder learns nothing.
size_t decode_size(const struct decoder *decoder, const uint8_t *bytes, size_t available);

static inline int64_t signed_field(const uint8_t *bytes, size_t size)
{
	int16_t i16;
	int32_t i32;
	int64_t i64;
	switch (size) {
	case 1:
		return (int8_t)bytes[0];
	case 2:
		memcpy(&i16, bytes, 2);
		return i16;
	case 4:
		memcpy(&i32, bytes, 4);
		return i32;
	case 8:
		memcpy(&i64, bytes, 8);
		return i64;
	default:
		return 0;
	}
}

static inline uint64_t instruction_end(const struct instruction *i)
{
	return i->address + i->form.size;
}

static inline int64_t instruction_immediate(const struct instruction *i)
{
	return signed_field(i->bytes + i->form.immediate_at, i->form.immediate_size);
}

static inline int64_t instruction_displacement(const struct instruction *i)
{
	return signed_field(i->bytes + i->form.displacement_at, i->form.displacement_size);
}

// Where a direct branch leads, or what a pc-relative operand names.
static inline uint64_t instruction_target(const struct instruction *i)
{
	return instruction_end(i) +
	       (uint64_t)(i->form.is_direct ? instruction_immediate(i) : instruction_displacement(i));
}

static inline bool falls_through(const struct instruction *i)
{
	return i->form.flow < FLOW_JUMP;
}

static inline bool is_call(const struct instruction *i)
{
	return i->form.flow == FLOW_CALL || i->form.flow == FLOW_CALL_INDIRECT;
}

static inline bool is_filler(const struct instruction *i)
{
	return i->form.operation == DOES_NOTHING || i->form.operation == DOES_TRAP;
}

static inline bool writes_register(const struct instruction *i, unsigned gpr)
{
	return i->form.written >> gpr & 1;
}
