// Arenas as the controller has them: packed for writing, or read back from a process.
#pragma once

#include "arch/x86_64/registers.h"
#include "patch/plan/plan.h"

struct arena {
	uint64_t start;
	VECTOR(struct code_mark) marks;
	VECTOR(struct code_edit) edits;
	int32_t keystone;
};

// Leaves room for the header.
void arena_begin(struct trampolines *out, uint64_t start, uint64_t bias);
// Appends the tables, so that `out->code` is the whole arena. Takes the marks and edits. `keystone`
// is an address in the process, or 0.
struct arena arena_finish(struct trampolines *out, uint64_t keystone);
// From a process, so nothing in it is trusted.
bool arena_read(struct arena *arena, int memory, uint64_t start, uint64_t size, struct error *err);
void arena_free(struct arena *arena);

// Whether an edit overwrites the instruction at the address, and starts before it.
bool arena_covers(const struct arena *arena, uint64_t address);
// Before the edits are made: moves a thread that stands in code about to be replaced. Returns whether it did.
bool arena_move_in(const struct arena *arena, struct machine_state *state);

enum whereabouts { ARENA_ELSEWHERE, ARENA_LEFT, ARENA_BUSY };

// Before the edits are undone: moves a thread back to the original code, unless it must first run on.
enum whereabouts arena_move_out(const struct arena *arena, uint64_t size, struct machine_state *state);
