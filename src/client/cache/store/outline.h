// As much of an instruction as copying it takes: its length, and whether it depends on where it is.
//
// The other decoders ask Zydis, which needs the C library and vector registers, and a start-up cannot wait
// for them to warm up. This one does not ask whether an opcode exists: the CPU will say so when it runs the
// copy.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// This many bytes must be readable at an instruction, however short it is.
enum { OUTLINE_READS = 32, OUTLINE_LONGEST = 15 };

#define ENDBR64 0xfa1e0ff3U

enum { CACHE_LINE = 64 };

enum role {
	ROLE_PLAIN,
	ROLE_STRING,    // may be repeated
	ROLE_SAVES_FPU, // stores the address of the last x87 instruction
	ROLE_TRAP,      // int3 and its kin, which may go on afterwards
	ROLE_BRANCH,    // jcc
	ROLE_LOOP,      // and jrcxz: these have no long form
	ROLE_XBEGIN,
	ROLE_CALL,
	ROLE_CALL_INDIRECT,
	// The rest do not fall through.
	ROLE_JUMP,
	ROLE_JUMP_INDIRECT,
	ROLE_RETURN,
	ROLE_SYSCALL,
	ROLE_STOP,    // always faults
	ROLE_INVALID, // so does this, whose length is unknown
	ROLE_ODD,     // far transfers, and setting %gs
};

struct outline {
	uint8_t size;
	uint8_t role;      // enum role
	uint8_t opcode_at; // past the prefixes: the opcode, or the escape that leads to it
	uint8_t modrm_at;  // or 0
	uint8_t rex;       // or 0
	uint8_t map;       // 0 for one-byte opcodes, 1 after 0f, and so on
	uint8_t immediate_size;
	bool is_pc_relative : 1; // the memory operand
	bool has_vex : 1;        // or EVEX, or XOP
	bool is_narrow : 1;      // has an address-size prefix
};

typedef uint16_t __attribute__((aligned(1), may_alias)) loose16;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose32;
typedef uint64_t __attribute__((aligned(1), may_alias)) loose64;

struct outline outline_of(const uint8_t *bytes);
// Whether it may write memory other than the stack.
bool outline_may_store(struct outline outline, const uint8_t *bytes);

static inline bool outline_is_long_nop(struct outline outline, const uint8_t *bytes)
{
	return outline.map == 1 && !outline.has_vex && bytes[outline.opcode_at + 1] == 0x1f;
}

static inline bool outline_is_transfer(struct outline outline)
{
	return outline.role >= ROLE_TRAP;
}

// Where a direct branch leads.
static inline uint64_t outline_target(struct outline outline, const uint8_t *bytes, uint64_t address)
{
	const uint8_t *end = bytes + outline.size;
	int32_t distance =
		outline.immediate_size == 1 ? (int8_t)end[-1] : (int32_t) * (const loose32 *)(end - 4);
	return address + outline.size + (uint64_t)(int64_t)distance;
}

// What a pc-relative operand names.
static inline uint64_t outline_operand(struct outline outline, const uint8_t *bytes, uint64_t address)
{
	int32_t distance = (int32_t) * (const loose32 *)(bytes + outline.modrm_at + 1);
	uint64_t named = address + outline.size + (uint64_t)(int64_t)distance;
	return outline.is_narrow ? (uint32_t)named : named;
}
