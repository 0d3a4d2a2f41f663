#include <string.h>
#include <sys/param.h>

#include "script/compiled/arithmetic.h"
#include "script/lower/lowering.h"

enum {
	MOST_STEPS = 2000000, // nodes lowered and instructions emitted
	BYTES_IN_STEP = 32,
	TARGET_FRAME_MB = 16,
	CONTROLLER_FRAME_MB = 1024,
};

static struct ir_function *function_of(const struct lowering *lowering)
{
	return &lowering->builder->program->functions.items[lowering->index];
}

struct lowering lowering_start(struct program_builder *builder, uint32_t index, bool in_target,
			       uint32_t place)
{
	builder->hot.count = builder->cold.count = 0;
	struct lowering lowering = { .compiler = builder->compiler,
				     .builder = builder,
				     .index = index,
				     .place = place,
				     .in_target = in_target,
				     .depth = constant(0),
				     .on_catch = IR_NO_LABEL };
	lowering.on_failure = new_label(&lowering);
	return lowering;
}

void lowering_finish(struct lowering *lowering)
{
	struct ir_function *function = function_of(lowering);
	vector_reserve(&function->code, lowering->builder->hot.count + lowering->builder->cold.count);
	vector_each(instruction, &lowering->builder->hot)
		vector_push(&function->code, *instruction);
	vector_each(instruction, &lowering->builder->cold)
		vector_push(&function->code, *instruction);
	function->register_count = lowering->register_count;
	function->label_count = (uint32_t)lowering->label_is_used.count;
	function->frame_bytes = lowering->frame_bytes;
	tidy_function(function);
}

void count_step(struct lowering *lowering)
{
	if (++lowering->builder->steps > MOST_STEPS)
		compile_error(lowering->compiler, lowering->place,
			      "the script compiles to more than %d steps; use loops and functions in place "
			      "of repeated code",
			      MOST_STEPS);
}

void count_bytes(struct lowering *lowering, size_t bytes)
{
	lowering->builder->steps += bytes / BYTES_IN_STEP;
	count_step(lowering);
}

void emit(struct lowering *lowering, const struct ir_instruction *instruction)
{
	if (lowering->is_unreachable)
		return;
	count_step(lowering);
	struct program_builder *builder = lowering->builder;
	struct ir_instruction *copy = lowering->is_cold
					      ? pool_push(lowering->compiler, &builder->cold, *instruction)
					      : pool_push(lowering->compiler, &builder->hot, *instruction);
	if (!ir_has_label(copy->op))
		copy->label = IR_NO_LABEL;
	if (copy->op != IR_LABEL && copy->label != IR_NO_LABEL)
		lowering->label_is_used.items[copy->label] = true;
	lowering->is_unreachable = copy->op == IR_JUMP || copy->op == IR_RETURN;
}

struct ir_value new_register(struct lowering *lowering)
{
	return (struct ir_value){ IR_VIRTUAL, lowering->register_count++ };
}

struct ir_value emit_value(struct lowering *lowering, struct ir_instruction *instruction)
{
	instruction->result = new_register(lowering);
	emit(lowering, instruction);
	return instruction->result;
}

uint32_t new_label(struct lowering *lowering)
{
	pool_push(lowering->compiler, &lowering->label_is_used, false);
	return (uint32_t)lowering->label_is_used.count - 1;
}

void emit_label(struct lowering *lowering, uint32_t label)
{
	if (lowering->label_is_used.items[label])
		lowering->is_unreachable = false;
	emit(lowering, &(struct ir_instruction){ .op = IR_LABEL, .label = label });
}

void emit_jump(struct lowering *lowering, uint32_t label)
{
	emit(lowering, &(struct ir_instruction){ .op = IR_JUMP, .label = label });
}

enum ir_condition condition_negated(enum ir_condition condition)
{
	static const enum ir_condition opposites[] = {
		[IR_EQUAL] = IR_UNEQUAL,   [IR_UNEQUAL] = IR_EQUAL,   [IR_LESS] = IR_AT_LEAST,
		[IR_AT_MOST] = IR_GREATER, [IR_GREATER] = IR_AT_MOST, [IR_AT_LEAST] = IR_LESS,
	};
	return opposites[condition];
}

void emit_branch(struct lowering *lowering, enum ir_condition condition, struct ir_value a, struct ir_value b,
		 uint32_t label)
{
	if (a.kind != IR_CONSTANT || b.kind != IR_CONSTANT)
		emit(lowering,
		     &(struct ir_instruction){
			     .op = IR_BRANCH, .condition = condition, .a = a, .b = b, .label = label });
	else if (ir_holds(condition, a.number, b.number))
		emit_jump(lowering, label);
}

struct ir_value emit_compare(struct lowering *lowering, enum ir_condition condition, struct ir_value a,
			     struct ir_value b)
{
	if (a.kind == IR_CONSTANT && b.kind == IR_CONSTANT)
		return constant(ir_holds(condition, a.number, b.number));
	return emit_value(lowering, &(struct ir_instruction){
					    .op = IR_COMPARE, .condition = condition, .a = a, .b = b });
}

void emit_move(struct lowering *lowering, struct ir_value to, struct ir_value from)
{
	emit(lowering, &(struct ir_instruction){ .op = IR_MOVE, .result = to, .a = from });
}

void emit_return(struct lowering *lowering, struct ir_value result)
{
	emit(lowering, &(struct ir_instruction){ .op = IR_RETURN, .a = result });
}

struct ir_value emit_arithmetic(struct lowering *lowering, enum ir_op op, struct ir_value a,
				struct ir_value b)
{
	if (a.kind == IR_CONSTANT && b.kind == IR_CONSTANT)
		return constant(ir_calculate(&(struct ir_instruction){ .op = op }, a.number, b.number));
	return emit_value(lowering, &(struct ir_instruction){ .op = op, .a = a, .b = b });
}

struct ir_value emit_address(struct lowering *lowering, struct address address)
{
	if (address.space == IR_AT_POINTER && !address.offset)
		return address.base;
	return emit_value(lowering, &(struct ir_instruction){ .op = IR_ADDRESS,
							      .space = address.space,
							      .a = address.base,
							      .offset = address.offset });
}

struct ir_value emit_load(struct lowering *lowering, struct address address)
{
	return emit_value(lowering, &(struct ir_instruction){ .op = IR_LOAD,
							      .space = address.space,
							      .a = address.base,
							      .offset = address.offset });
}

void emit_store(struct lowering *lowering, struct address address, struct ir_value value)
{
	emit(lowering, &(struct ir_instruction){ .op = IR_STORE,
						 .space = address.space,
						 .a = address.base,
						 .offset = address.offset,
						 .b = value });
}

struct ir_value emit_call(struct lowering *lowering, enum ir_op op, uint32_t index, uint32_t on_failure,
			  const struct ir_value *arguments, size_t count)
{
	struct ir_function *function = function_of(lowering);
	uint32_t first = (uint32_t)function->arguments.count;
	for (size_t i = 0; i < count; i++)
		vector_push(&function->arguments, arguments[i]);
	return emit_value(lowering, &(struct ir_instruction){ .op = op,
							      .index = index,
							      .label = on_failure,
							      .first_argument = first,
							      .argument_count = (uint32_t)count });
}

struct address frame_allocate(struct lowering *lowering, uint64_t bytes)
{
	uint32_t offset = lowering->frame_top;
	uint64_t most_mb = lowering->in_target ? TARGET_FRAME_MB : CONTROLLER_FRAME_MB;
	if (offset + whole_words(bytes) > most_mb << 20)
		compile_error(lowering->compiler, lowering->place,
			      "this needs more than %d MB for its strings and foreach loops; use smaller "
			      "arrays or a "
			      "smaller MAXSTRINGLEN",
			      (int)most_mb);
	lowering->frame_top += (uint32_t)whole_words(bytes);
	lowering->frame_bytes = MAX(lowering->frame_bytes, lowering->frame_top);
	return in_space(IR_IN_FRAME, offset);
}

struct address indexed(struct lowering *lowering, struct address table, struct ir_value index,
		       int64_t item_bytes)
{
	struct ir_value distance = emit_arithmetic(lowering, IR_MULTIPLY, index, constant(item_bytes));
	return at_pointer(emit_arithmetic(lowering, IR_ADD, emit_address(lowering, table), distance), 0);
}
