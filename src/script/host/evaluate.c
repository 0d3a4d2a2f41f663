#include "script/host/evaluate.h"

#include <string.h>

#include "base/scoped.h"
#include "script/compiled/arithmetic.h"

enum { RUNTIME_MOST_ARGUMENTS = 5 };

struct activation {
	const struct ir_function *function;
	int64_t *registers;
	uint8_t *frame;
};

static const uint32_t *label_positions(struct evaluator *evaluator, uint32_t index)
{
	if (!evaluator->label_positions)
		evaluator->label_positions =
			allocate(evaluator->program->functions.count, sizeof(uint32_t *));
	if (evaluator->label_positions[index])
		return evaluator->label_positions[index];
	const struct ir_function *function = &evaluator->program->functions.items[index];
	uint32_t *positions = allocate(function->label_count + 1, sizeof(uint32_t));
	for (uint32_t at = 0; at < function->code.count; at++) {
		if (function->code.items[at].op == IR_LABEL)
			positions[function->code.items[at].label] = at;
	}
	return evaluator->label_positions[index] = positions;
}

void evaluator_free(struct evaluator *evaluator)
{
	for (size_t i = 0; evaluator->label_positions && i < evaluator->program->functions.count; i++)
		free(evaluator->label_positions[i]);
	free((void *)evaluator->label_positions);
	evaluator->label_positions = NULL;
}

static int64_t value_of(const struct activation *activation, struct ir_value value)
{
	if (value.kind == IR_NOTHING)
		return 0;
	return value.kind == IR_VIRTUAL ? activation->registers[value.number] : value.number;
}

static uintptr_t start_of(const struct evaluator *evaluator, const struct activation *activation,
			  enum ir_space space, int64_t pointer)
{
	switch (space) {
	case IR_IN_FRAME:
		return (uintptr_t)activation->frame;
	case IR_IN_CONSTANTS:
		return (uintptr_t)evaluator->context->constants;
	case IR_IN_GLOBALS:
		return (uintptr_t)evaluator->context->globals;
	case IR_IN_CONTEXT:
		return (uintptr_t)evaluator->context;
	case IR_IN_POUCH:
		return (uintptr_t)evaluator->pouch;
	case IR_IN_SHARD:
		return (uintptr_t)evaluator->shard_values;
	case IR_AT_POINTER:
		break;
	}
	return (uintptr_t)pointer;
}

static int64_t run(struct evaluator *evaluator, const struct activation *activation, const uint32_t *labels);

// One block holds the frame and then the registers. The frame may be large, and is left untouched.
static struct activation activate(const struct evaluator *evaluator, uint32_t index)
{
	const struct ir_function *function = &evaluator->program->functions.items[index];
	size_t register_bytes = (function->register_count + (size_t)1) * sizeof(int64_t);
	uint8_t *frame = reallocate(NULL, 1, function->frame_bytes + register_bytes);
	return (struct activation){ function, memset(frame + function->frame_bytes, 0, register_bytes),
				    frame };
}

static int64_t call(struct evaluator *evaluator, const struct activation *caller,
		    const struct ir_instruction *instruction)
{
	int64_t passed[RUNTIME_MOST_ARGUMENTS] = { 0 };
	struct activation callee = { .registers = passed };
	if (instruction->op == IR_CALL)
		callee = activate(evaluator, instruction->index);
	scoped_memory uint8_t *block = callee.frame;
	for (uint32_t i = 0; i < instruction->argument_count; i++)
		callee.registers[i] =
			value_of(caller, caller->function->arguments.items[instruction->first_argument + i]);
	if (block)
		return run(evaluator, &callee, label_positions(evaluator, instruction->index));
	return evaluator->runtime[instruction->index](evaluator->context, passed[0], passed[1], passed[2],
						      passed[3], passed[4]);
}

static int64_t run(struct evaluator *evaluator, const struct activation *activation, const uint32_t *labels)
{
	for (size_t at = 0;;) {
		const struct ir_instruction *instruction = &activation->function->code.items[at++];
		int64_t a = value_of(activation, instruction->a), b = value_of(activation, instruction->b),
			result = 0;
		uintptr_t address =
			start_of(evaluator, activation, instruction->space, a) + instruction->offset;
		bool jumps = false;
		switch (instruction->op) {
		case IR_MOVE:
		case IR_ADD:
		case IR_SUBTRACT:
		case IR_MULTIPLY:
		case IR_DIVIDE:
		case IR_REMAINDER:
		case IR_AND:
		case IR_OR:
		case IR_XOR:
		case IR_SHIFT_LEFT:
		case IR_SHIFT_RIGHT:
		case IR_COMPARE:
		case IR_EXTEND:
			result = ir_calculate(instruction, a, b);
			break;
		case IR_LABEL:
			break;
		case IR_JUMP:
		case IR_BRANCH:
			jumps = instruction->op == IR_JUMP || ir_holds(instruction->condition, a, b);
			break;
		case IR_ADDRESS:
			result = (int64_t)address;
			break;
		case IR_LOAD:
			memcpy(&result, (const void *)address, sizeof(result));
			break;
		case IR_STORE:
			memcpy((void *)address, &b, sizeof(b));
			break;
		case IR_PEEK:
		case IR_ARGUMENT:
		case IR_RESULT:
		case IR_REGISTER:
		case IR_SITE:
		case IR_VECTOR:
		case IR_PC:
		case IR_MODULE_BIAS:
		case IR_MODULE_TLS:
		case IR_CLOCK:
		case IR_CYCLES:
			jumps = !evaluator->observe(evaluator, instruction, a, &result);
			break;
		case IR_POKE:
		case IR_SET_REGISTER:
		case IR_SET_VECTOR:
			jumps = !evaluator->change(evaluator, instruction, a, b);
			break;
		case IR_SHARD_ADD:
			*(uint64_t *)(evaluator->shard_values + instruction->offset) += (uint64_t)a;
			break;
		case IR_SHARD_SAMPLE:
			runtime_aggregate_add(
				evaluator->context,
				(struct aggregate *)(evaluator->shard_values + instruction->offset),
				&(struct aggregate_shape){ .has_log = instruction->index == 1 }, a);
			break;
		case IR_CALL:
		case IR_RUNTIME:
			result = call(evaluator, activation, instruction);
			jumps = instruction->label != IR_NO_LABEL && evaluator->context->failed;
			break;
		case IR_RETURN:
			return a;
		}
		bool is_call = instruction->op == IR_CALL || instruction->op == IR_RUNTIME;
		if (instruction->result.kind == IR_VIRTUAL && (is_call || !jumps))
			activation->registers[instruction->result.number] = result;
		if (jumps)
			at = labels[instruction->label];
	}
}

int64_t evaluate_function(struct evaluator *evaluator, uint32_t function, const int64_t *arguments)
{
	struct activation activation = activate(evaluator, function);
	for (uint32_t i = 0; i < activation.function->parameter_count; i++)
		activation.registers[i] = arguments[i];
	int64_t result = run(evaluator, &activation, label_positions(evaluator, function));
	free(activation.frame);
	return result;
}
