// The program's constants, and operations on strings.
#include <string.h>

#include "script/lower/lowering.h"

struct known_constant {
	const void *bytes;
	size_t size;
	uint32_t offset;
};

static hashval_t hash_constant(const void *item)
{
	const struct known_constant *known = item;
	return iterative_hash(known->bytes, known->size, 0);
}

static int same_constant(const void *left, const void *right)
{
	const struct known_constant *a = left, *b = right;
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

uint32_t add_constant(struct program_builder *builder, const void *bytes, size_t size)
{
	struct compiler *compiler = builder->compiler;
	if (!builder->constants)
		builder->constants = pool_table(compiler, 30, hash_constant, same_constant);
	struct known_constant wanted = { bytes, size, (uint32_t)builder->program->constants.count };
	struct known_constant **slot =
		(struct known_constant **)htab_find_slot(builder->constants, &wanted, INSERT);
	if (*slot)
		return (*slot)->offset;
	*slot = pool_new(compiler, struct known_constant, memcpy(pool_allocate(compiler, size), bytes, size),
			 size, wanted.offset);
	size_t padded = whole_words(size);
	uint8_t *copy = vector_reserve(&builder->program->constants, padded) + wanted.offset;
	memset(mempcpy(copy, bytes, size), 0, padded - size);
	builder->program->constants.count += padded;
	return wanted.offset;
}

struct ir_value constant_address(struct lowering *lowering, const void *bytes, size_t size)
{
	count_bytes(lowering, size);
	return emit_address(lowering,
			    in_space(IR_IN_CONSTANTS, add_constant(lowering->builder, bytes, size)));
}

struct ir_value string_capacity(const struct lowering *lowering)
{
	return constant(lowering->compiler->limits.string_bytes);
}

struct value string_literal(struct lowering *lowering, const char *text)
{
	size_t capacity = (size_t)lowering->compiler->limits.string_bytes;
	size_t length = strnlen(text, capacity);
	count_bytes(lowering, length);
	if (length == capacity)
		text = pool_format(lowering->compiler, "%.*s", (int)capacity - 1, text);
	return (struct value){ .literal = text };
}

struct ir_value operand(struct lowering *lowering, struct value value)
{
	return value.literal ? constant_address(lowering, value.literal, strlen(value.literal) + 1)
			     : value.ir;
}

struct ir_value need_buffer(struct lowering *lowering, struct ir_value buffer)
{
	if (buffer.kind != IR_NOTHING)
		return buffer;
	return emit_address(lowering,
			    frame_allocate(lowering, (uint64_t)lowering->compiler->limits.string_bytes));
}

void copy_string(struct lowering *lowering, struct ir_value to, struct value from)
{
	// Every buffer is whole words, so "" can be stored as one.
	if (from.literal && !*from.literal)
		emit_store(lowering, at_pointer(to, 0), constant(0));
	else if (from.literal || from.ir.number != to.number)
		emit_runtime(lowering, RUNTIME_STRING_COPY, to, string_capacity(lowering),
			     operand(lowering, from));
}

struct ir_value compare_strings(struct lowering *lowering, struct value left, struct value right)
{
	if (left.literal && right.literal)
		return constant(strcmp(left.literal, right.literal));
	return emit_runtime(lowering, RUNTIME_STRING_COMPARE, operand(lowering, left),
			    operand(lowering, right));
}

struct value join_strings(struct lowering *lowering, struct ir_value buffer, struct value left,
			  struct value right)
{
	if (left.literal && right.literal)
		return string_literal(lowering,
				      pool_format(lowering->compiler, "%s%s", left.literal, right.literal));
	emit_runtime(lowering, RUNTIME_STRING_JOIN, buffer, string_capacity(lowering),
		     operand(lowering, left), operand(lowering, right));
	return value_of(buffer);
}
