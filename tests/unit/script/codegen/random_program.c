#include "random_program.h"

#include "rig.h"

enum { WORDS = 8, SAMPLES_OFFSET = 8 * WORDS, MOST_DEPTH = 3, MOST_PARAMETERS = 10 };

uint8_t random_readable[128];

static uint64_t state;

// The function being made.
static struct {
	VECTOR(struct ir_value) variables; // those that are sure to be defined here
	uint32_t index;
	bool has_frame, has_pouch, makes_calls;
} maker;

static uint32_t below(size_t limit)
{
	return next_random(&state) % limit;
}

int64_t random_number(uint64_t *seed)
{
	uint64_t bits = next_random(seed);
	uint64_t near_power = (1ULL << (bits >> 8 & 63)) + (bits >> 16) % 3 - 1;
	switch (bits % 5) {
	case 0:
		return (int64_t)((bits >> 8) % 21) - 10;
	case 1:
		return (int64_t)near_power;
	case 2:
		return (int64_t)-near_power;
	default:
		return (int64_t)next_random(seed) >> (bits >> 8 & 63);
	}
}

static struct ir_value variable(void)
{
	return maker.variables.items[below(maker.variables.count)];
}

static struct ir_value operand(void)
{
	return below(4) ? variable() : constant(random_number(&state));
}

// Assigns to an old variable or to a new one.
static void assign(struct ir_instruction instruction)
{
	bool is_new = below(3) == 0;
	instruction.result = is_new ? new_register() : variable();
	append(instruction);
	if (is_new)
		vector_push(&maker.variables, instruction.result);
}

static struct ir_instruction place(enum ir_op op)
{
	struct ir_instruction access = { .op = op, .offset = 8 * below(WORDS) };
	access.space = IR_IN_FRAME + below(IR_IN_SHARD);
	if ((access.space == IR_IN_FRAME && !maker.has_frame) ||
	    (access.space == IR_IN_POUCH && !maker.has_pouch) ||
	    (access.space == IR_IN_CONSTANTS && op == IR_STORE))
		access.space = IR_IN_GLOBALS;
	if (access.space == IR_IN_GLOBALS)
		access.offset += RANDOM_GLOBALS_OFFSET;
	if (access.space == IR_IN_CONTEXT)
		access.offset += offsetof(struct script_context, scratch);
	if (below(3))
		return access;
	uint32_t first = below(access.offset / 8 + 1) * 8;
	struct ir_value pointer = COMPUTE(.op = IR_ADDRESS, .space = access.space, .offset = first);
	return (struct ir_instruction){
		.op = op, .space = IR_AT_POINTER, .a = pointer, .offset = access.offset - first
	};
}

// Now and then one side is a load that can be folded.
static struct ir_instruction with_operands(enum ir_op op)
{
	struct ir_instruction instruction = { .op = op, .condition = below(IR_AT_LEAST + 1) };
	instruction.a = operand();
	instruction.b = operand();
	if (below(4) == 0)
		*(below(2) ? &instruction.a : &instruction.b) = compute(place(IR_LOAD));
	return instruction;
}

static void branch(uint32_t label)
{
	struct ir_instruction instruction = with_operands(below(2) ? IR_BRANCH : IR_COMPARE);
	if (instruction.op == IR_COMPARE) {
		instruction = (struct ir_instruction){ .op = IR_BRANCH,
						       .a = compute(instruction),
						       .b = constant(0) };
		instruction.condition = below(3);
	}
	instruction.label = label;
	append(instruction);
}

static void arithmetic(void)
{
	struct ir_instruction instruction = with_operands(below(IR_EXTEND + 1));
	instruction.width = 1 << below(4);
	instruction.is_signed = below(2);
	if (instruction.op == IR_MOVE || instruction.op == IR_EXTEND)
		instruction.b = NOTHING;
	if (instruction.op != IR_DIVIDE && instruction.op != IR_REMAINDER) {
		assign(instruction);
		return;
	}
	uint32_t skip = new_label();
	APPEND(.op = IR_BRANCH, .condition = IR_EQUAL, .a = instruction.b, .b = constant(0), .label = skip);
	instruction.result = variable();
	append(instruction);
	APPEND(.op = IR_LABEL, .label = skip);
}

static struct ir_instruction call(enum ir_op op, uint32_t index, uint32_t label)
{
	struct ir_value arguments[MOST_PARAMETERS];
	uint32_t count = op == IR_CALL ? program.functions.items[index].parameter_count : RANDOM_ARGUMENTS;
	for (uint32_t i = 0; i < count; i++)
		arguments[i] = operand();
	return make_call(op, index, label, arguments, count);
}

static struct ir_instruction any_call(uint32_t label)
{
	if (maker.index > 0 && below(2))
		return call(IR_CALL, below(maker.index), label);
	return call(IR_RUNTIME, RUNTIME_STRLEN + below(3), label);
}

static void block(unsigned depth, unsigned length);

static struct ir_instruction fallible(uint32_t label)
{
	uint32_t kind = below(5);
	if (kind == 4)
		return (struct ir_instruction){ .op = below(2) ? IR_MODULE_BIAS : IR_MODULE_TLS,
						.index = below(4),
						.label = label };
	if (kind == 0)
		return (struct ir_instruction){ .op = IR_ARGUMENT,
						.index = below(RIG_STACK_ARGUMENTS),
						.label = label };
	if (kind == 1 && maker.makes_calls)
		return any_call(label);
	// Either a null pointer, one that is not canonical, or a good one.
	int64_t starts[] = { 0, INT64_MIN, (int64_t)random_readable, (int64_t)random_readable };
	struct ir_value offset = COMPUTE(.op = IR_AND, .a = operand(), .b = constant(63));
	struct ir_instruction peek = { .op = IR_PEEK, .label = label, .width = 1 << below(4) };
	peek.a = COMPUTE(.op = IR_ADD, .a = offset, .b = constant(starts[below(COUNT(starts))]));
	peek.is_signed = below(2);
	return peek;
}

static void try_and_catch(unsigned depth)
{
	uint32_t failed = new_label();
	uint32_t end = new_label();
	size_t scope = maker.variables.count;
	struct ir_instruction attempt = fallible(failed);
	if (attempt.op == IR_PEEK && below(3) == 0) {
		attempt.op = IR_POKE;
		attempt.b = operand();
		append(attempt);
	} else {
		assign(attempt);
	}
	block(depth + 1, below(3));
	maker.variables.count = scope;
	APPEND(.op = IR_JUMP, .label = end);
	APPEND(.op = IR_LABEL, .label = failed);
	if (below(2))
		assign(call(IR_RUNTIME, RUNTIME_CATCH, IR_NO_LABEL));
	block(depth + 1, below(3));
	maker.variables.count = scope;
	APPEND(.op = IR_LABEL, .label = end);
}

static void conditional(unsigned depth)
{
	uint32_t otherwise = new_label();
	uint32_t end = new_label();
	struct ir_value joined = new_register();
	branch(otherwise);
	block(depth + 1, below(4));
	APPEND(.op = IR_MOVE, .result = joined, .a = operand());
	if (below(4) == 0)
		append(call(IR_RUNTIME, RUNTIME_EXIT, IR_NO_LABEL));
	if (below(16) == 0)
		APPEND(.op = IR_RETURN, .a = operand());
	APPEND(.op = IR_JUMP, .label = end);
	APPEND(.op = IR_LABEL, .label = otherwise);
	block(depth + 1, below(4));
	APPEND(.op = IR_MOVE, .result = joined, .a = operand());
	APPEND(.op = IR_LABEL, .label = end);
	vector_push(&maker.variables, joined);
}

// `carried` is mentioned only inside the loop, where the first round sets it and later ones read it.
static void loop(unsigned depth)
{
	uint32_t top = new_label();
	uint32_t later = new_label();
	uint32_t test = new_label();
	struct ir_value round = COMPUTE(.op = IR_MOVE, .a = constant(0));
	struct ir_value carried = new_register();
	if (below(2))
		APPEND(.op = IR_JUMP, .label = test);
	APPEND(.op = IR_LABEL, .label = top);
	block(depth + 1, below(3));
	APPEND(.op = IR_BRANCH, .condition = IR_UNEQUAL, .a = round, .b = constant(0), .label = later);
	APPEND(.op = IR_MOVE, .result = carried, .a = operand());
	APPEND(.op = IR_LABEL, .label = later);
	APPEND(.op = IR_SHARD_ADD, .a = carried);
	APPEND(.op = IR_ADD, .result = round, .a = round, .b = constant(1));
	block(depth + 1, below(3));
	branch(test);
	block(depth + 1, below(3));
	APPEND(.op = IR_LABEL, .label = test);
	APPEND(.op = IR_BRANCH, .condition = IR_LESS, .a = round, .b = constant(below(4)), .label = top);
}

static void vector_or_change(void)
{
	enum { DWARF_RSP = 7, DWARF_XMM0 = 17 };
	uint32_t kind = below(3), number = below(16);
	if (kind == 0) {
		assign((struct ir_instruction){
			.op = IR_VECTOR, .index = DWARF_XMM0 + number, .offset = 8 * below(2) });
	} else if (kind == 1) {
		APPEND(.op = IR_SET_VECTOR, .index = DWARF_XMM0 + number, .a = operand());
	} else if (number != DWARF_RSP) {
		APPEND(.op = IR_SET_REGISTER, .index = number, .a = operand());
	}
}

static void simple_statement(void)
{
	static const enum ir_op reads[] = { IR_RESULT, IR_REGISTER, IR_REGISTER, IR_SITE, IR_PC };
	struct ir_instruction instruction;
	switch (below(11)) {
	case 5:
		vector_or_change();
		break;
	case 0:
		assign(place(IR_LOAD));
		break;
	case 1:
		instruction = place(IR_STORE);
		instruction.b = operand();
		append(instruction);
		break;
	case 2:
		instruction = (struct ir_instruction){ .op = reads[below(COUNT(reads))] };
		instruction.index = below(GPR_COUNT);
		assign(instruction);
		break;
	case 3:
		instruction = (struct ir_instruction){ .op = IR_SHARD_ADD, .offset = 8 * below(WORDS) };
		if (below(2))
			instruction = (struct ir_instruction){ .op = IR_SHARD_SAMPLE,
							       .offset = SAMPLES_OFFSET,
							       .index = below(2) };
		instruction.a = operand();
		append(instruction);
		break;
	case 4:
		if (maker.makes_calls)
			assign(below(8) ? any_call(IR_NO_LABEL) : (struct ir_instruction){ .op = IR_CLOCK });
		break;
	default:
		arithmetic();
	}
}

static void statement(unsigned depth)
{
	uint32_t kind = depth < MOST_DEPTH ? below(12) : UINT32_MAX;
	if (kind == 0)
		conditional(depth);
	else if (kind == 1)
		loop(depth);
	else if (kind == 2)
		try_and_catch(depth);
	else
		simple_statement();
}

// Variables that it makes end with it, most of them after showing their values.
static void block(unsigned depth, unsigned length)
{
	size_t scope = depth ? maker.variables.count : 0;
	for (unsigned i = 0; i < length; i++)
		statement(depth);
	for (size_t i = scope; i < maker.variables.count; i++)
		if (below(4))
			APPEND(.op = IR_SHARD_ADD, .a = maker.variables.items[i], .offset = 8 * (i % WORDS));
	if (depth)
		maker.variables.count = scope;
}

static void fill_function(bool has_pouch)
{
	maker.index = program.functions.count - 1;
	struct ir_function *function = &program.functions.items[maker.index];
	maker.has_pouch = has_pouch;
	maker.has_frame = below(3) == 0;
	maker.makes_calls = below(3);
	if (maker.has_frame) {
		function->frame_bytes = 8 * (WORDS + below(2));
		for (uint32_t i = 0; i < WORDS; i++)
			store(IR_IN_FRAME, 8 * i, constant(random_number(&state)));
	}
	for (uint32_t i = 0; i < function->parameter_count; i++)
		vector_push(&maker.variables, virtual(i));
	for (uint32_t i = 1 + below(below(2) ? 3 : 24); i > 0; i--) {
		struct ir_value value = COMPUTE(.op = IR_MOVE, .a = constant(random_number(&state)));
		vector_push(&maker.variables, value);
	}
	block(0, 1 + below(below(2) ? 6 : 30));
	APPEND(.op = IR_RETURN, .a = below(2) ? operand() : constant(below(2)));
	vector_free(&maker.variables);
}

void random_program(uint64_t seed)
{
	state = seed;
	reset_program();
	program.shard_value_bytes = RIG_SHARD_BYTES;
	for (size_t i = 0; i < sizeof(random_readable); i++) {
		random_readable[i] = below(256);
		vector_push(&program.constants, below(256));
	}
	for (uint32_t i = below(4); i > 0; i--) {
		begin_function(below(MOST_PARAMETERS + 1), 0);
		fill_function(false);
	}
	struct ir_handler *handler = begin_handler(below(2) ? IR_AT_SITE : IR_FILLS_POUCH, 0);
	handler->may_stop = below(2);
	handler->lock = below(2) ? below(2) : IR_NO_LOCK;
	handler->pouch_bytes = handler->role == IR_AT_SITE ? 0 : RANDOM_POUCH_BYTES;
	fill_function(handler->pouch_bytes);
}
