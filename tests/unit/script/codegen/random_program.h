// Seeded programs that end, read nothing undefined, and use every operation whose result is repeatable.
#pragma once

#include "build.h"

enum {
	RANDOM_POUCH_BYTES = 64,
	RANDOM_GLOBALS_OFFSET = 128, // past the locks
	// The runtime calls that they make, each with five arguments.
	RANDOM_ARGUMENTS = 5,
};

// All that the programs may peek at or poke without a fault.
extern uint8_t random_readable[128];

// Makes `program`, with one handler.
void random_program(uint64_t seed);
// Often small, or next to a power of two.
int64_t random_number(uint64_t *seed);
