// Makes and undoes an arena's edits. No thread may be running the code meanwhile.
#pragma once

#include "patch/arena.h"

// A way to a process's code.
struct code_access {
	bool (*read)(void *user, uint64_t address, void *to, size_t size);
	bool (*write)(void *user, uint64_t address, const void *from, size_t size);
	void *user;
};

// Made in this order and undone in the reverse, edits leave the code sound if the controller dies between two
// writes.
enum edit_stage {
	STAGE_SERVING, // the islands that hops lead to, and branches into windows
	STAGE_KEYSTONE,
	STAGE_JUMPS,
	STAGE_TRAPS,         // only for threads that have joined, as others may have SIGTRAP blocked
	STAGE_ALL,           // for a host, which cannot die before the program
	STAGE_ALL_BUT_TRAPS, // at once, for code that has never run
};

bool edits_apply(const struct arena *arena, const struct code_access *code, enum edit_stage stage,
		 struct error *err);
// Bytes that the program has changed since are left as they are.
bool edits_undo(const struct arena *arena, const struct code_access *code, enum edit_stage stage,
		struct error *err);
