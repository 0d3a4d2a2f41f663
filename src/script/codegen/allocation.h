// Gives each virtual register a home for its whole life, by linear scan.
#pragma once

#include "script/codegen/flow.h"

// What the allocator needs to know of a CPU. Sets have a bit for each register.
struct target {
	const uint8_t *registers; // those to hand out, the cheapest first
	size_t register_count;
	uint32_t callee_saved;
	const uint8_t *arguments;
	size_t argument_count;
	// Whether the instruction loses the registers that are not callee-saved.
	bool (*clobbers)(const struct target *, const struct ir_instruction *,
			 const struct instruction_flow *);
	// Whether `user` can do the work of `maker`, whose result it alone reads and which it directly
	// follows.
	bool (*can_fold)(const struct ir_instruction *maker, const struct ir_instruction *user);
	bool clock_is_call;
};

enum home_kind {
	HOME_NONE, // nothing reads it
	HOME_REGISTER,
	HOME_SLOT,
	HOME_FOLDED,
};

struct home {
	enum home_kind kind;
	uint32_t number; // of the register, of the eight-byte slot, or of the instruction that was folded
};

struct allocation {
	struct home *homes; // by virtual register
	uint32_t slot_count;
	uint32_t registers_used;
	bool clobbers; // some instruction does
};

void allocation_make(struct allocation *allocation, const struct ir_function *function,
		     const struct instruction_flow *flow, const struct target *target);
void allocation_free(struct allocation *allocation);
