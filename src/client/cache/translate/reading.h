// Reads the program's code, for a translation.
#pragma once

#include "client/cache/store/outline.h"

enum { BLOCK_MOST_BYTES = 4000 };

// A run of the program's code that is to be translated.
struct reading {
	uint64_t start, end; // it may go no further
	bool is_changeable;
	const uint8_t *bytes; // those at `start`; a copy, if they may change or little follows them
	uint8_t copy[BLOCK_MOST_BYTES + OUTLINE_READS];
};

// Needs host_lock(). False if there is no whole instruction that may be run.
bool reading_open(struct reading *reading, uint64_t pc);
// Cuts it down to one basic block, and returns the number of its instructions.
unsigned reading_cut(struct reading *reading, unsigned most);
