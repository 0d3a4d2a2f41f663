// Runs IR as it stands. The controller runs its own handlers so, and generated code can be checked against
// it.
#pragma once

#include "runtime/calls.h"
#include "script/compiled/ir.h"

typedef int64_t runtime_function(struct script_context *context, int64_t, int64_t, int64_t, int64_t, int64_t);

// The cast through a function of no arguments is the one that compilers take as meant.
#define AS_RUNTIME_FUNCTION(function) ((runtime_function *)(void (*)(void))(function))

// Zero it, and set all but the last field.
struct evaluator {
	const struct ir_program *program;
	struct script_context *context;   // whose `constants` and `globals` are the program's
	runtime_function *const *runtime; // by enum runtime_call
	// Gives the result of IR_CLOCK, IR_CYCLES and the instructions that look at the probed program, for
	// which `a` is the operand's value. False is a fault.
	bool (*observe)(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
			int64_t *result);
	// The rest is only for code that is meant for a probed process. This changes the program.
	bool (*change)(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
		       int64_t b);
	uint8_t *pouch, *shard_values;

	uint32_t **label_positions; // by function
};

// Returns what the function does, or 0 if that is nothing.
int64_t evaluate_function(struct evaluator *evaluator, uint32_t function, const int64_t *arguments);
void evaluator_free(struct evaluator *evaluator);
