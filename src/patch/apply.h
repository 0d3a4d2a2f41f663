// Makes and undoes an arena's edits. No thread may be running the code meanwhile.
#pragma once

#include "patch/arena.h"

// A way to a process's code.
struct code_access {
	bool (*read)(void *user, uint64_t address, void *to, size_t size);
	bool (*write)(void *user, uint64_t address, const void *from, size_t size);
	void *user;
};

// With `is_live`, the edits go in an order that leaves the code sound if the controller dies between two
// writes.
bool edits_apply(const struct arena *arena, const struct code_access *code, bool is_live, struct error *err);
// Bytes that the program has changed since are left as they are.
bool edits_undo(const struct arena *arena, const struct code_access *code, struct error *err);
