// What the IR's operations give, for the compiler that folds constants and the controller that evaluates.
#pragma once

#include "script/compiled/ir.h"

static inline bool ir_holds(enum ir_condition condition, int64_t a, int64_t b)
{
	const bool answers[] = { [IR_EQUAL] = a == b,   [IR_UNEQUAL] = a != b,  [IR_LESS] = (a < b),
				 [IR_AT_MOST] = a <= b, [IR_GREATER] = (a > b), [IR_AT_LEAST] = a >= b };
	return answers[condition];
}

// For an instruction that depends on nothing but its operands.
static inline int64_t ir_calculate(const struct ir_instruction *instruction, int64_t a, int64_t b)
{
	uint64_t x = (uint64_t)a, y = (uint64_t)b;
	switch (instruction->op) {
	case IR_ADD:
		return (int64_t)(x + y);
	case IR_SUBTRACT:
		return (int64_t)(x - y);
	case IR_MULTIPLY:
		return (int64_t)(x * y);
	// A division by zero is never reached, so any result will do.
	case IR_DIVIDE:
		return b == -1 || b == 0 ? (int64_t)-x : a / b;
	case IR_REMAINDER:
		return b == -1 || b == 0 ? 0 : a % b;
	case IR_AND:
		return a & b;
	case IR_OR:
		return a | b;
	case IR_XOR:
		return a ^ b;
	case IR_SHIFT_LEFT:
		return (int64_t)(x << (y & 63));
	case IR_SHIFT_RIGHT:
		return a >> (y & 63);
	case IR_COMPARE:
		return ir_holds(instruction->condition, a, b);
	case IR_EXTEND: {
		int unused_bits = 64 - 8 * instruction->width;
		x <<= unused_bits;
		return instruction->is_signed ? (int64_t)x >> unused_bits : (int64_t)(x >> unused_bits);
	}
	default: // IR_MOVE
		return a;
	}
}
