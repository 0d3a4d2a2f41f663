// The two encoders. Both make code that is complete but for its distance to a target.
#pragma once

#include "client/ir/internal.h"

// No operand names an instruction.
struct request {
	uint16_t opcode, prefixes;
	uint8_t num_dsts, num_srcs;
	uint16_t wants_evex;
	opnd_t operands[MOST_OPERANDS];
};

struct encoding {
	uint8_t bytes[29]; // more than any instruction, so that checking its length can wait
	uint8_t length;
	struct field relative;
};

// By hand, the instructions that instrumentation is made of. Sizes of immediates and displacements are as
// asked.
bool encode_common(const struct request *request, struct encoding *encoding);
// Any other, with Zydis. That takes microseconds, so answers are kept.
bool encode_any(const struct request *request, struct encoding *encoding);

// Whether the value is one of that many bytes, with or without a sign.
static inline bool fits_bytes(int64_t value, unsigned bytes)
{
	return bytes >= 8 ||
	       (bytes && (sign_extend(value, bytes) == value || !((uint64_t)value >> 8 * bytes)));
}
