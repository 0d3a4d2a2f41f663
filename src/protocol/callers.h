// What `.caller` and `.within` are tested by. Each distinct glob of a script has a number.
#pragma once

#include <stdint.h>

enum { CALLER_GLOB_LIMIT = 32 };

// Code whose function matches some glob, in a module's arena. Addresses are the low half of the file's.
struct caller_range {
	uint32_t start, size;
	uint32_t entry; // differs from `start` in a cold part; 0 in an inlined copy
	uint32_t globs; // a bit for each
};

// Ranges in an arena, sorted and apart.
struct caller_table {
	uint32_t offset, count;
};

// Which frames are tested. RUNTIME_IS_CALLED takes one of these plus the glob's number.
enum caller_test {
	TEST_ANY_FRAME = 0 * CALLER_GLOB_LIMIT,
	TEST_CALLER = 1 * CALLER_GLOB_LIMIT,
	TEST_OWN_FRAME = 2 * CALLER_GLOB_LIMIT, // which is an inlined copy's caller
};

// For each glob the agent keeps return addresses that have failed `.caller`, negated, by their low byte. A
// trampoline looks there, and skips the handler.
struct refused_callers {
	_Alignas(2048) uint64_t negated[256];
};
