// Which functions the probed processes need, and what each needs along with all that it calls.
#pragma once

#include "script/compiled/ir.h"

struct function_needs {
	uint64_t stack_bytes;
	uint64_t inputs; // a set of things to read from the hit, in the code generator's own numbering
};

struct call_node {
	bool is_needed;
	bool is_called;
	struct function_needs own;     // for the code generator to fill in
	struct function_needs callees; // the deepest stack and all inputs, however indirectly it calls them
	VECTOR(uint32_t) callers;      // one for each call
	uint32_t calls_left;
};

// One node for each function, with `is_needed` and `is_called` set.
struct call_node *call_graph_create(const struct ir_program *program);
// Works out `callees` from `own`. Call it once.
void call_graph_solve(struct call_node *nodes, const struct ir_program *program);
void call_graph_destroy(struct call_node *nodes, const struct ir_program *program);
