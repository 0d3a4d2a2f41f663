// Which general registers and arithmetic flags the rest of a list needs.
//
// A set has GPR_BIT() for each register, and the EFLAGS_READ_6 bits above those.
#pragma once

#include "client/instrument/place.h"

enum {
	LIVE_GPRS = 0xffff,
	LIVE_FLAGS_SHIFT = 16,
	LIVE_FLAGS = EFLAGS_READ_6 << LIVE_FLAGS_SHIFT,
};

struct usage {
	uint32_t read, written; // even in part, or only sometimes
	uint32_t replaced;
	bool leaves; // control may not come to the next instruction, and so everything is needed
	bool may_fault;
};

// It works on general registers, and can fault only in an access to memory: it is no division, and nothing
// that the processor may lack or the system forbid.
bool opcode_is_harmless(int opcode);
struct usage usage_of(instr_t *instr);

// Whether a value counts as needed where a signal handler could see it. For the flags, that is only once the
// program has a handler for faults that asks for their context.
enum sight { SEEN_BY_CODE, SEEN_BY_HANDLERS };

// Which of the `wanted` are replaced, from `instr` on, before they are needed. NULL is the list's end.
uint32_t dead_at(instr_t *instr, uint32_t wanted, enum sight sight);

static inline bool flags_are_dead(instr_t *instr, enum sight sight)
{
	return dead_at(instr, LIVE_FLAGS, sight) == LIVE_FLAGS;
}

// Of the registers that are allowed, the one that is left alone for longest from `instr` on.
enum gpr least_needed(instr_t *instr, uint32_t allowed);
