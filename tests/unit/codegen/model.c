#include "model.h"

#include <string.h>

#include "base/scoped.h"

struct activation {
	const struct ir_function *function;
	int64_t *values;
	uint8_t *frame;
};

int64_t model_arithmetic(enum ir_op op, int64_t a, int64_t b)
{
	switch (op) {
	case IR_ADD:
		return (int64_t)((__int128)a + b);
	case IR_SUBTRACT:
		return (int64_t)((__int128)a - b);
	case IR_MULTIPLY:
		return (int64_t)((__int128)a * b);
	case IR_DIVIDE:
		return b ? (int64_t)((__int128)a / b) : 0;
	case IR_REMAINDER:
		return b ? (int64_t)((__int128)a % b) : 0;
	case IR_AND:
		return a & b;
	case IR_OR:
		return a | b;
	case IR_XOR:
		return a ^ b;
	case IR_SHIFT_LEFT:
		return (int64_t)((uint64_t)a << (b & 63));
	case IR_SHIFT_RIGHT:
		return a >> (b & 63);
	default:
		return a;
	}
}

static bool holds(enum ir_condition condition, int64_t a, int64_t b)
{
	const bool outcomes[] = { a == b, a != b, (a < b), a <= b, (a > b), a >= b };
	return outcomes[condition];
}

static int64_t extend(const struct ir_instruction *instruction, uint64_t value)
{
	int unused = 64 - 8 * instruction->width;
	value <<= unused;
	return instruction->is_signed ? (int64_t)value >> unused : (int64_t)(value >> unused);
}

static int64_t value_of(const struct activation *activation, struct ir_value value)
{
	return value.kind == IR_VIRTUAL ? activation->values[value.number] : value.number;
}

static int64_t *address(const struct model *model, const struct activation *activation,
			const struct ir_instruction *instruction)
{
	const void *starts[] = {
		[IR_AT_POINTER] = (void *)value_of(activation, instruction->a),
		[IR_IN_FRAME] = activation->frame,
		[IR_IN_CONSTANTS] = model->context->constants,
		[IR_IN_GLOBALS] = model->context->globals,
		[IR_IN_CONTEXT] = model->context,
		[IR_IN_POUCH] = model->pouch,
		[IR_IN_SHARD] = model->shard_values,
	};
	return (int64_t *)((char *)starts[instruction->space] + instruction->offset);
}

static uint64_t argument(const struct model *model, uint32_t index)
{
	static const int c[] = { RDI, RSI, RDX, RCX, R8, R9 };
	static const int go[] = { RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11 };
	bool is_go = model->convention == CONVENTION_GO;
	size_t count = is_go ? COUNT(go) : COUNT(c);
	if (index < count)
		return model->registers->value[is_go ? go[index] : c[index]];
	return ((uint64_t *)model->registers->value[RSP])[1 + index - count];
}

static void sample(struct aggregate *aggregate, bool has_buckets, int64_t x)
{
	uint64_t key = (uint64_t)x ^ 1ULL << 63;
	aggregate->count++;
	aggregate->sum = model_arithmetic(IR_ADD, aggregate->sum, x);
	aggregate->max_key = key > aggregate->max_key ? key : aggregate->max_key;
	aggregate->min_key = ~key > aggregate->min_key ? ~key : aggregate->min_key;
	int bucket = LOG_BUCKET_OF_ZERO;
	for (int64_t rest = x; rest; rest /= 2)
		bucket += x > 0 ? 1 : -1;
	if (has_buckets)
		((int64_t *)(aggregate + 1))[bucket]++;
}

static int64_t call(const struct model *model, const struct activation *activation,
		    const struct ir_instruction *instruction)
{
	scoped_memory int64_t *arguments = allocate(instruction->argument_count + 5, sizeof(int64_t));
	for (uint32_t i = 0; i < instruction->argument_count; i++)
		arguments[i] = value_of(
			activation, activation->function->arguments.items[instruction->first_argument + i]);
	if (instruction->op == IR_CALL)
		return model_run(model, instruction->index, arguments);
	return model->answer(instruction->index, arguments);
}

// Returns whether it jumps.
static bool step(const struct model *model, const struct activation *activation,
		 const struct ir_instruction *instruction, int64_t *result)
{
	static const int by_dwarf[] = { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP,
					R8,  R9,  R10, R11, R12, R13, R14, R15 };
	int64_t a = value_of(activation, instruction->a);
	int64_t b = value_of(activation, instruction->b);
	uint64_t bytes = 0;
	switch (instruction->op) {
	case IR_COMPARE:
		*result = holds(instruction->condition, a, b);
		break;
	case IR_EXTEND:
		*result = extend(instruction, a);
		break;
	case IR_JUMP:
		return true;
	case IR_BRANCH:
		return holds(instruction->condition, a, b);
	case IR_ADDRESS:
		*result = (int64_t)address(model, activation, instruction);
		break;
	case IR_LOAD:
		*result = *address(model, activation, instruction);
		break;
	case IR_STORE:
		*address(model, activation, instruction) = b;
		break;
	case IR_PEEK:
		if ((uint64_t)a - (uint64_t)model->readable > model->readable_bytes - instruction->width)
			return true;
		memcpy(&bytes, (void *)a, instruction->width);
		*result = extend(instruction, bytes);
		break;
	case IR_ARGUMENT:
		*result = (int64_t)argument(model, instruction->index);
		break;
	case IR_RESULT:
		*result = (int64_t)model->registers->value[RAX];
		break;
	case IR_REGISTER:
		*result = (int64_t)model->registers->value[by_dwarf[instruction->index]];
		break;
	case IR_SITE:
		*result = model->site;
		break;
	case IR_CLOCK:
		*result = model->answer(RUNTIME_CLOCK, (int64_t[5]){ 0 });
		break;
	case IR_SHARD_ADD:
		*(uint64_t *)(model->shard_values + instruction->offset) += a;
		break;
	case IR_SHARD_SAMPLE:
		sample((struct aggregate *)(model->shard_values + instruction->offset), instruction->index,
		       a);
		break;
	case IR_CALL:
	case IR_RUNTIME:
		*result = call(model, activation, instruction);
		return instruction->label != IR_NO_LABEL && model->context->failed;
	default:
		*result = model_arithmetic(instruction->op, a, b);
	}
	return false;
}

int64_t model_run(const struct model *model, uint32_t index, const int64_t *arguments)
{
	const struct ir_function *function = &model->program->functions.items[index];
	scoped_memory int64_t *values = allocate(function->register_count + 1, sizeof(int64_t));
	scoped_memory uint8_t *frame = allocate(function->frame_bytes + 1, 1);
	scoped_memory size_t *places = allocate(function->label_count + 1, sizeof(size_t));
	struct activation activation = { function, values, frame };
	for (uint32_t i = 0; i < function->parameter_count; i++)
		values[i] = arguments[i];
	for (size_t i = 0; i < function->code.count; i++)
		if (function->code.items[i].op == IR_LABEL)
			places[function->code.items[i].label] = i;
	for (size_t i = 0;; i++) {
		const struct ir_instruction *instruction = &function->code.items[i];
		if (instruction->op == IR_RETURN)
			return value_of(&activation, instruction->a);
		int64_t unused;
		int64_t *result = instruction->result.kind == IR_VIRTUAL ? &values[instruction->result.number]
									 : &unused;
		if (step(model, &activation, instruction, result))
			i = places[instruction->label];
	}
}
