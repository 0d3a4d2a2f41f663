// The map from a fragment's code back to the program's state: a list of pieces, in the order of the code.
// Each is three bytes: its kind, how much of the program's code it completes, and its own length.
#pragma once

#include "client/cache/store/store.h"

enum piece_kind {
	PIECE_COPY,     // instructions of unchanged lengths
	PIECE_INTACT,   // all registers are the program's
	PIECE_PUSHED,   // but %rsp is lower by 8
	PIECE_RETURN,   // likewise, and %rcx is on top of the stack
	PIECE_CALLING,  // %rsp is lower by 8, and %rcx is in the first spill slot
	PIECE_CHECKING, // %rcx and %rax are in the spill slots
	PIECE_INSERTED, // a client's
	PIECE_REPEATED, // a string instruction among inserted code
	// In place of the lengths, these have eight bytes.
	PIECE_ADDRESS,   // the program's, from here on
	PIECE_DISPLACED, // see client/instrument/slots.h
	PIECE_END,
	PIECE_SPILLED = 16, // plus the number of the register that is in the first spill slot
	// Added to a kind: the program can be resumed by its address at the start of this piece, and for a
	// copy at each instruction.
	PIECE_SAFE = 128,
};

struct whereabouts {
	uint64_t pc; // of the instruction that has yet to complete
	uint64_t displaced;
	enum piece_kind kind;
	bool is_safe;
};

struct whereabouts pieces_locate(const struct fragment *fragment, uint64_t address);
// The safe place for an address of the program's, or NULL.
const uint8_t *pieces_find_copy(const struct fragment *fragment, uint64_t pc);
