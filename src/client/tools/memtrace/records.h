// The memory tracer's records in a trace file.
//
// RECORD_MODULE is text: the module's start and end in hexadecimal, and its path.
//
// RECORD_ACCESSES is LEB128 numbers: the thread's id, and then three for each access. They are the change in
// the instruction's address; twice the size, plus 1 for a write; and the change in the address since the last
// access by an instruction whose address has the same low 10 bits. A change is zigzag-coded, and starts from
// 0 in each record.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

enum { RECORD_ACCESSES = 0x6d01, RECORD_MODULE = 0x6d02 };
enum { ACCESS_PC_BITS = 48, ACCESS_SIZE_BITS = 15 };

// As inserted code writes it.
struct access {
	uint64_t address;
	uint64_t kind; // from the lowest bit: the instruction's address, the size, and 1 for a write
};

static inline uint64_t access_pc(struct access access)
{
	return access.kind & ((1UL << ACCESS_PC_BITS) - 1);
}

// To be freed.
byte_list accesses_pack(uint64_t tid, const struct access *accesses, size_t count);
// False if the record is damaged.
bool accesses_unpack(const uint8_t *bytes, size_t size, void (*visit)(uint64_t tid, struct access access));
