// Over which part of a function each virtual register must keep its value.
//
// Each gets one range, found without iterating over sets of registers, so the cost stays near linear in the
// largest functions. The price is that a value which crosses the branches of a loop counts as live all round
// it.
#pragma once

#include "script/codegen/flow.h"

// Parameters are written at position 0.
static inline uint32_t read_position(uint32_t instruction)
{
	return 2 * instruction + 1;
}

static inline uint32_t write_position(uint32_t instruction)
{
	return 2 * instruction + 2;
}

struct live_range {
	uint32_t start, end; // positions, both included
	uint32_t reads, writes;
	uint64_t weight; // what it would cost to keep the value in memory
};

// One for each virtual register. The caller frees them.
struct live_range *liveness_analyse(const struct ir_function *function, const struct instruction_flow *flow);

// One of the values that an instruction reads, which may be IR_NOTHING.
struct ir_value input_at(const struct ir_function *function, const struct ir_instruction *instruction,
			 uint32_t index);
