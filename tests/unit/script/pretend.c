#include "pretend.h"

static struct ir_value constant(int64_t number)
{
	return (struct ir_value){ IR_CONSTANT, number };
}

static void rewrite(struct ir_function *function, struct ir_instruction instruction, uint32_t pouch)
{
	struct ir_instruction move = { .op = IR_MOVE, .result = instruction.result, .label = IR_NO_LABEL };
	switch (instruction.op) {
	case IR_ARGUMENT:
		move.a = constant(0x1ffffff00 + instruction.index + 1);
		break;
	case IR_REGISTER:
		move.a = constant(0x2ffffff00 + instruction.index);
		break;
	case IR_RESULT:
		move.a = constant(-2);
		break;
	case IR_SITE:
	case IR_PC:
		move.a = constant(0);
		break;
	case IR_PEEK:
		vector_push(&function->code, (struct ir_instruction){ .op = IR_BRANCH,
								      .condition = IR_UNEQUAL,
								      .a = instruction.a,
								      .b = constant(4096),
								      .label = instruction.label });
		instruction.op = IR_EXTEND;
		instruction.a = constant((int64_t)0x8182838485868788);
		instruction.label = IR_NO_LABEL;
		break;
	default:
		break;
	}
	if (instruction.space == IR_IN_POUCH) {
		instruction.space = IR_IN_GLOBALS;
		instruction.offset += pouch;
	}
	vector_push(&function->code, move.a.kind == IR_NOTHING ? instruction : move);
}

void pretend_target(struct ir_program *program)
{
	uint32_t pouch = program->globals_bytes;
	vector_each(handler, &program->handlers) {
		program->globals_bytes += handler->pouch_bytes;
		handler->role = IR_IN_CONTROLLER;
	}
	vector_each(function, &program->functions) {
		struct ir_function original = *function;
		function->code = (__typeof__(function->code)){ 0 };
		vector_each(instruction, &original.code)
			rewrite(function, *instruction, pouch);
		vector_free(&original.code);
	}
}
