// An arena: one batch of trampolines, mapped near the module that it serves. It describes itself, so that the
// agent can show a signal handler the program's own addresses, and so that anyone can undo its edits.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum mark_flags {
	// Control that reaches the original instruction from within its function belongs here: past the
	// function's entry probes, before any other.
	MARK_LANDING = 1,
	// The agent has work under way, so the thread cannot simply be moved to the original address.
	MARK_OPAQUE = 2,
	// At a system call whose hook has left its verdict in %rcx: if that is "done", the thread is past the
	// call.
	MARK_VERDICT = 4,
	// Directly behind the copy of a system call that the hook let through.
	MARK_PAST_CALL = 8,
	// %rax and %rcx are saved in the first two words of the red zone, and the code can start again from
	// here.
	MARK_REPEATABLE = 16,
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
	int32_t keystone; // 0, or a function whose edits must be in place whenever any other jump is
};

// The mark in force at an offset, or NULL.
static inline const struct code_mark *mark_at(const struct code_mark *marks, uint32_t count, uint64_t offset)
{
	uint32_t low = 0;
	while (low < count) {
		uint32_t middle = low + (count - low) / 2;
		if (marks[middle].offset <= offset)
			low = middle + 1;
		else
			count = middle;
	}
	return low ? &marks[low - 1] : NULL;
}

// The edit that has changed the byte at this distance from the arena, or NULL.
static inline const struct code_edit *edit_at(const struct code_edit *edits, uint32_t count, int64_t at)
{
	uint32_t low = 0;
	while (low < count) {
		uint32_t middle = low + (count - low) / 2;
		if (edits[middle].at <= at)
			low = middle + 1;
		else
			count = middle;
	}
	return low && at < (int64_t)edits[low - 1].at + edits[low - 1].size ? &edits[low - 1] : NULL;
}

// The offset of the first mark with this flag for an original instruction, or 0.
static inline uint32_t find_mark(const struct code_mark *marks, uint32_t count, int64_t original,
				 enum mark_flags flag)
{
	for (uint32_t i = 0; i < count; i++)
		if (marks[i].original == original && (marks[i].flags & flag))
			return marks[i].offset;
	return 0;
}
