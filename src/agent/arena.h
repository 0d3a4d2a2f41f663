// An arena: one batch of trampolines, mapped near the module that it serves. It describes itself, so that the
// agent can show a signal handler the program's own addresses, and so that anyone can undo its edits.
#pragma once

#include <stdint.h>

enum mark_flags {
	// Control that reaches the original instruction from within its function belongs here: past the
	// function's entry probes, before any other.
	MARK_LANDING = 1,
	// Registers other than %rsp are not the program's here, so no signal handler should be told
	// otherwise.
	MARK_OPAQUE = 2,
};

// From this offset up to the next mark's, a thread in the arena stands for one at the original address.
struct code_mark {
	uint32_t offset;   // from the arena's start; marks are sorted by it
	int32_t original;  // from the arena's start too
	int16_t sp_adjust; // added to %rsp, gives the program's
	uint16_t flags;
};

enum edit_kind {
	EDIT_JUMP,     // jmp rel32 over a window of instructions
	EDIT_HOP,      // jmp rel8 over a window, to an island
	EDIT_TRAP,     // int3 over one instruction
	EDIT_ISLAND,   // jmp rel32 in padding
	EDIT_RETARGET, // a new displacement for a branch that stays in place
};

enum { EDIT_MOST_BYTES = 5 };

struct code_edit {
	int32_t at;       // from the arena's start; edits are sorted by it
	uint32_t target;  // where in the arena it leads
	int32_t function; // the function that it serves, from the arena's start
	uint8_t kind, size;
	uint8_t original[EDIT_MOST_BYTES], patched[EDIT_MOST_BYTES];
};

struct arena_header {
	uint32_t marks, mark_count; // offsets from the arena's start
	uint32_t edits, edit_count;
};
