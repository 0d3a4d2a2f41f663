// The memory tracer's records in a trace file.
#pragma once

#include <stdint.h>

enum {
	RECORD_ACCESSES = 0x6d01, // a struct accesses
	RECORD_MODULE = 0x6d02,   // text: its start and end in hexadecimal, and its path
};

enum { ACCESS_PC_BITS = 48, ACCESS_SIZE_BITS = 15 };

struct access {
	uint64_t address;
	uint64_t kind; // from the lowest bit: the instruction's address, the size, and 1 for a write
};

struct accesses {
	uint64_t tid, count;
	struct access of[];
};
