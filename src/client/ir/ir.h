// What the rest of the runtime needs of instructions, beyond the public interface.
//
// For one who lays out code: set each instruction's `offset`, from any base, and then instr_encode_to_copy()
// finds the operands that name instructions. A list's `fall_through_target` and `return_target` are NULL
// unless a client set them. The bits of `marks` from INSTR_MARK_FIRST_FREE up are the runtime's, and are
// cloned.
// instr_length() assumes that data is in reach; what is not is encoded with an absolute address, if it can
// be.
#pragma once

#include "arch/x86_64/decode.h"
#include "dr_ir_decode.h"
#include "dr_ir_macros.h"

// Bits of an instruction's `state`.
enum {
	HAS_BYTES = 1,        // they are what it means, and encoding copies them
	OWNS_BYTES = 2,       // on the heap
	HAS_OPERANDS = 4,     // and opcode, prefixes and predicate
	HAS_MANY = 8,         // operands, in `many_operands`
	NEVER_ALLOCATES = 16, // part of an instr_noalloc_t
	IS_PLAIN = 32,        // known to be no control transfer, without its opcode
	IS_UNCHANGED = 64,    // as ir_append_decoded() made it
	IS_BEING_COPIED = 128,
};

// Appends an instruction of the program's, with its address as its translation. Nothing more is decoded until
// someone asks. The bytes must last as long as it does.
instr_t *ir_append_decoded(void *drcontext, instrlist_t *list, const struct instruction *decoded);

// Whether it still has the bytes, `length` of them at `bytes`, that were decoded for the address `origin`.
static inline bool ir_is_unchanged(const instr_t *instr)
{
	return instr->state & IS_UNCHANGED;
}

// What an instruction does to the general registers, a bit for each in the processor's order, and to the
// flags. This is quick, and makes no operands.
struct ir_effects {
	uint16_t read;     // any part, addresses included
	uint16_t written;  // any part, even if only sometimes
	uint16_t replaced; // always, and in all 64 bits
	uint32_t eflags;   // as DR_QUERY_DEFAULT gives them: those written are always written
	uint32_t all_eflags;
	bool reads_memory, writes_memory;
};

struct ir_effects ir_effects_of(instr_t *instr);

// Frees what the thread has kept for reuse. That is in the last IR_THREAD_BYTES of its `api` area.
enum { IR_THREAD_BYTES = 32 };
void ir_thread_end(void *drcontext);
