// What a function's jumps say about each of its instructions.
#pragma once

#include "script/compiled/ir.h"

struct instruction_flow {
	bool reachable;
	bool cold; // runs only on the way to or from an error or exit()
	bool in_loop;
	// The stretch of code that overlapping backward jumps cover, or just this instruction. Control never
	// comes back to a stretch that it has left.
	uint32_t stretch_first, stretch_last;
	// For a label, the first and the last instruction that jump to it; otherwise UINT32_MAX and 0.
	uint32_t first_source, last_source;
};

// One for each instruction. The caller frees them.
struct instruction_flow *flow_analyse(const struct ir_function *function);

static inline bool falls_through(const struct ir_instruction *instruction)
{
	return instruction->op != IR_JUMP && instruction->op != IR_RETURN;
}
