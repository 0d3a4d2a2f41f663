// Searches code without decoding it. A scan misses nothing, and finds much that decoding would not confirm.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

enum { SYSCALL_SIZE = 2, SHORT_BRANCH_REACH = 130 };

enum sighting_kind {
	SIGHTED_CALL,
	SIGHTED_JUMP,
	SIGHTED_OPERAND, // pc-relative; an immediate after it moves the true target on by its own size
};

struct sighting {
	uint64_t source; // the byte before the distance
	uint64_t target;
	enum sighting_kind kind;
};

typedef VECTOR(struct sighting) sightings;

// A scan looks at the bytes from offset `from` up to `to`, and reads around them within `size`.
struct scanned_code {
	const uint8_t *bytes;
	uint64_t address;
	size_t size;
};

// Each of these two appends what may refer to an address from `low` up to `high`.
void scan_long_references(const struct scanned_code *code, size_t from, size_t to, uint64_t low,
			  uint64_t high, sightings *found);
void scan_short_branches(const struct scanned_code *code, size_t from, size_t to, uint64_t low, uint64_t high,
			 sightings *found);

// The offset of the next bytes that look like a `syscall`, or the code's size.
size_t scan_for_syscall(const struct scanned_code *code, size_t from);
// Whether the bytes at an offset can only be read as loading a system call's number.
bool scan_number_load(const struct scanned_code *code, size_t offset);
// Whether there may be a jump through a register or an indexed table.
bool scan_for_switch(const struct scanned_code *code, size_t from, size_t to);
