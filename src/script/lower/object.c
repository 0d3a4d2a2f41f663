#include "script/lower/object.h"

#include <sys/param.h>

#include "arch/x86_64/convention.h"

enum { X87_BYTES = 10, DWARF_FIRST_VECTOR = 17 };

// A run of an object's bytes that one instruction reaches.
struct chunk {
	const struct debug_piece *piece; // NULL in an object that is not located
	uint64_t offset, size;           // from the piece's start, or from `base`
};

void object_to_member(struct object *object, const struct debug_member *member)
{
	object->type = member->type;
	object->offset += member->offset;
	object->bit_offset = member->bit_offset;
	object->bit_size = member->bit_size;
}

void object_to_element(struct object *object, int64_t index)
{
	object->type = debug_target(object->image->debug, object->type);
	object->offset += (uint64_t)index * object->type->size;
}

void object_to_pointee(struct object *object, struct ir_value address)
{
	*object = (struct object){ .kind = OBJECT_IN_MEMORY,
				   .image = object->image,
				   .type = debug_target(object->image->debug, object->type),
				   .base = address };
}

static uint64_t bytes_used(const struct object *object)
{
	if (object->bit_size)
		return (object->bit_offset + object->bit_size + 7U) / 8;
	return object->type->is_x87 ? X87_BYTES : object->type->size;
}

// NULL past the end. A value that is whole in memory has no end, as an open array needs.
static const struct debug_piece *piece_at(const struct debug_location *location, uint64_t offset,
					  uint64_t *left_ret)
{
	*left_ret = UINT64_MAX;
	if (location->count == 1 && location->pieces->kind == PIECE_MEMORY)
		return location->pieces;
	for (size_t i = 0; i < location->count; i++) {
		const struct debug_piece *piece = &location->pieces[i];
		*left_ret = piece->offset + piece->size - offset;
		if (offset - piece->offset < piece->size)
			return piece;
	}
	return NULL;
}

static bool is_in_memory(const struct chunk *chunk)
{
	return !chunk->piece || chunk->piece->kind == PIECE_MEMORY;
}

// False if the byte at `offset` is nowhere.
static bool find_chunk(const struct object *object, uint64_t offset, uint64_t most, struct chunk *chunk)
{
	*chunk = (struct chunk){ .offset = object->offset + offset, .size = MIN(most, 8) };
	if (object->kind == OBJECT_LOCATED) {
		uint64_t left;
		chunk->piece = piece_at(&object->location, chunk->offset, &left);
		if (!chunk->piece || chunk->piece->kind == PIECE_MISSING)
			return false;
		chunk->offset -= chunk->piece->offset;
		chunk->size = MIN(chunk->size, left);
	}
	if (is_in_memory(chunk)) {
		chunk->size = UINT64_C(1) << (63 - __builtin_clzll(chunk->size));
		return true;
	}
	chunk->size = MIN(chunk->size, 8 - chunk->offset % 8);
	return chunk->offset < (chunk->piece->kind == PIECE_VECTOR ? 16 : 8);
}

static const char outside[] = "this handler runs outside the probed program; read it in a process probe "
			      "and keep the value in a global";

const char *why_unreadable(const struct reach *reach, const struct object *object)
{
	struct chunk chunk;
	uint64_t size = bytes_used(object);
	if (object->kind == OBJECT_COMPUTED)
		return NULL;
	if (!reach->lowering->in_target)
		return outside;
	if (!size || size > 16 || (object->bit_size && size > 8))
		return "a value of its size cannot be read";
	if (object->type->is_big_endian && (size > 1 || object->bit_size))
		return "it is stored big-endian, which is not supported; read its bytes from its address";
	if (object->type->kind == DEBUG_FLOAT && size != 4 && size != 8 && !object->type->is_x87)
		return "its floating-point format is not supported";
	for (uint64_t done = 0; done < size; done += chunk.size)
		if (!find_chunk(object, done, size - done, &chunk))
			return "that part of it has been optimised out";
	return NULL;
}

const char *why_unwritable(const struct reach *reach, const struct object *object)
{
	if (!is_whole_number(object->type) || object->type->size > 8)
		return "only an integer of up to 64 bits or a pointer can be changed";
	if (object->kind == OBJECT_COMPUTED)
		return "it is a value, and no place in the program";
	const char *why = why_unreadable(reach, object);
	struct chunk chunk;
	for (uint64_t done = 0, size = bytes_used(object); !why && done < size; done += chunk.size) {
		find_chunk(object, done, size - done, &chunk);
		if (is_in_memory(&chunk))
			continue;
		if (chunk.piece->kind == PIECE_VALUE)
			why = "the compiler keeps it nowhere here, and only says how to work it out";
		else if (chunk.piece->kind == PIECE_REGISTER ? chunk.piece->number == RSP : chunk.offset >= 8)
			why = "it is in the stack pointer, or in the upper half of a vector register";
	}
	return why;
}

const char *why_no_address(const struct reach *reach, const struct object *object)
{
	if (object->bit_size)
		return "it is a bit-field";
	if (object->kind != OBJECT_LOCATED)
		return object->kind == OBJECT_IN_MEMORY ? NULL : "it is a value, and no place in the program";
	if (!reach->lowering->in_target)
		return outside;
	uint64_t left;
	const struct debug_piece *piece = piece_at(&object->location, object->offset, &left);
	return piece && piece->kind == PIECE_MEMORY && left >= object->type->size
		       ? NULL
		       : "the compiler does not keep it in memory here";
}

static struct ir_value apply(const struct reach *reach, enum ir_op op, struct ir_value a, uint64_t b)
{
	bool changes_nothing = op == IR_AND ? b == UINT64_MAX : b == 0;
	return changes_nothing ? a : emit_arithmetic(reach->lowering, op, a, constant((int64_t)b));
}

static uint64_t low_bits(uint64_t count)
{
	return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static struct ir_value extract(const struct reach *reach, struct ir_value word, uint64_t first, uint64_t bits,
			       bool is_signed)
{
	if (bits == 8 || bits == 16 || bits == 32)
		return emit_value(reach->lowering,
				  &(struct ir_instruction){ .op = IR_EXTEND,
							    .a = apply(reach, IR_SHIFT_RIGHT, word, first),
							    .width = (uint8_t)(bits / 8),
							    .is_signed = is_signed });
	if (is_signed)
		return apply(reach, IR_SHIFT_RIGHT, apply(reach, IR_SHIFT_LEFT, word, 64 - first - bits),
			     64 - bits);
	return apply(reach, IR_AND, apply(reach, IR_SHIFT_RIGHT, word, first), low_bits(bits));
}

static struct ir_value insert(const struct reach *reach, struct ir_value word, uint64_t first, uint64_t bits,
			      struct ir_value field)
{
	return emit_arithmetic(
		reach->lowering, IR_OR, apply(reach, IR_AND, word, ~(low_bits(bits) << first)),
		apply(reach, IR_SHIFT_LEFT, apply(reach, IR_AND, field, low_bits(bits)), first));
}

static uint32_t fault_label(const struct reach *reach, struct ir_value address)
{
	return reach->on_fault != IR_NO_LABEL ? reach->on_fault
					      : bad_address_label(reach->lowering, reach->node, address);
}

static struct ir_value peek(const struct reach *reach, struct ir_value address, uint64_t size, bool is_signed)
{
	return emit_value(reach->lowering, &(struct ir_instruction){ .op = IR_PEEK,
								     .a = address,
								     .width = (uint8_t)size,
								     .is_signed = is_signed,
								     .label = fault_label(reach, address) });
}

static struct ir_value read_register(const struct reach *reach, unsigned which)
{
	return emit_value(reach->lowering,
			  &(struct ir_instruction){ .op = IR_REGISTER, .index = gpr_to_dwarf(which) });
}

uint32_t module_index(struct lowering *lowering, struct module *module)
{
	__typeof__(lowering->builder->program->modules) *modules = &lowering->builder->program->modules;
	uint32_t index = 0;
	while (index < modules->count && modules->items[index] != module)
		index++;
	if (index == modules->count)
		vector_push(modules, module);
	return index;
}

static struct ir_value module_address(const struct reach *reach, struct module *module, enum ir_op op)
{
	struct lowering *lowering = reach->lowering;
	const struct image *here = lowering->scope ? lowering->scope->image : NULL;
	if (lowering->is_unreachable ||
	    (op == IR_MODULE_BIAS && here && here->module == module && module_facts(module)->is_fixed))
		return constant(0);
	uint32_t index = module_index(lowering, module), on_fault = reach->on_fault;
	if (on_fault == IR_NO_LABEL)
		on_fault = error_label(
			lowering, reach->node,
			pool_format(lowering->compiler,
				    op == IR_MODULE_BIAS
					    ? "this process has not loaded %s"
					    : "this thread has no thread-local variables of %s yet",
				    module_path(module)));
	return emit_value(lowering, &(struct ir_instruction){ .op = op, .index = index, .label = on_fault });
}

static struct ir_value shift_in_zeros(const struct reach *reach, struct ir_value a, struct ir_value count)
{
	struct lowering *lowering = reach->lowering;
	struct ir_value copies_of_sign =
		apply(reach, IR_SHIFT_LEFT,
		      emit_arithmetic(lowering, IR_SHIFT_RIGHT, constant(INT64_MIN), count), 1);
	return emit_arithmetic(lowering, IR_AND, emit_arithmetic(lowering, IR_SHIFT_RIGHT, a, count),
			       apply(reach, IR_XOR, copies_of_sign, UINT64_MAX));
}

// The IR divides only with a sign, so this goes by way of the half.
static struct ir_value unsigned_remainder(const struct reach *reach, struct ir_value a, uint64_t divisor)
{
	struct ir_value half = apply(reach, IR_REMAINDER, shift_in_zeros(reach, a, constant(1)), divisor);
	struct ir_value excess = apply(reach, IR_SUBTRACT, half, divisor);
	excess = emit_arithmetic(reach->lowering, IR_ADD, excess, half);
	excess = emit_arithmetic(reach->lowering, IR_ADD, excess, apply(reach, IR_AND, a, 1));
	return emit_arithmetic(reach->lowering, IR_ADD, excess,
			       apply(reach, IR_AND, apply(reach, IR_SHIFT_RIGHT, excess, 63), divisor));
}

static struct ir_value evaluate(const struct reach *reach, const struct image *image,
				const struct debug_expression *expression)
{
	static const enum ir_op operations[] = {
		[DEBUG_ADD] = IR_ADD,
		[DEBUG_SUBTRACT] = IR_SUBTRACT,
		[DEBUG_MULTIPLY] = IR_MULTIPLY,
		[DEBUG_DIVIDE] = IR_DIVIDE,
		[DEBUG_AND] = IR_AND,
		[DEBUG_OR] = IR_OR,
		[DEBUG_XOR] = IR_XOR,
		[DEBUG_SHIFT_LEFT] = IR_SHIFT_LEFT,
		[DEBUG_SHIFT_RIGHT_SIGNED] = IR_SHIFT_RIGHT,
	};
	static const enum ir_condition conditions[] = { [DEBUG_EQUAL] = IR_EQUAL,
							[DEBUG_NOT_EQUAL] = IR_UNEQUAL,
							[DEBUG_LESS] = IR_LESS,
							[DEBUG_LESS_OR_EQUAL] = IR_AT_MOST };
	enum debug_operation operation = expression->operation;
	switch (operation) {
	case DEBUG_CONSTANT:
		return constant(expression->value);
	case DEBUG_REGISTER:
		return read_register(reach, (unsigned)expression->value);
	case DEBUG_LOAD_BIAS:
		return module_address(reach, image->module, IR_MODULE_BIAS);
	case DEBUG_TLS_BLOCK:
		return module_address(reach, image->module, IR_MODULE_TLS);
	case DEBUG_LOAD:
		return peek(reach, watched_link(reach, evaluate(reach, image, expression->left)),
			    (uint64_t)expression->value, false);
	default:
		break;
	}
	struct ir_value left = evaluate(reach, image, expression->left);
	struct ir_value right = evaluate(reach, image, expression->right);
	if (operation == DEBUG_SHIFT_RIGHT)
		return shift_in_zeros(reach, left, right);
	if (operation == DEBUG_REMAINDER)
		return unsigned_remainder(reach, left, (uint64_t)right.number);
	if (operation >= DEBUG_EQUAL)
		return emit_compare(reach->lowering, conditions[operation], left, right);
	return emit_arithmetic(reach->lowering, operations[operation], left, right);
}

static struct ir_value chunk_address(const struct reach *reach, const struct object *object,
				     const struct chunk *chunk)
{
	return apply(reach, IR_ADD,
		     chunk->piece ? evaluate(reach, object->image, chunk->piece->expression) : object->base,
		     chunk->offset);
}

struct ir_value object_address(const struct reach *reach, const struct object *object)
{
	struct chunk chunk;
	find_chunk(object, 0, 1, &chunk);
	return chunk_address(reach, object, &chunk);
}

// The eight bytes that hold a chunk that is not in memory.
static struct ir_value chunk_word(const struct reach *reach, const struct object *object,
				  const struct chunk *chunk)
{
	const struct debug_piece *piece = chunk->piece;
	if (piece->kind == PIECE_REGISTER)
		return read_register(reach, piece->number);
	if (piece->kind == PIECE_VALUE)
		return evaluate(reach, object->image, piece->expression);
	return emit_value(reach->lowering,
			  &(struct ir_instruction){ .op = IR_VECTOR,
						    .index = DWARF_FIRST_VECTOR + piece->number,
						    .offset = (uint32_t)chunk->offset & 8 });
}

struct ir_value object_bytes(const struct reach *reach, const struct object *object, uint64_t offset,
			     uint64_t size, bool is_signed)
{
	struct ir_value sum = object->base;
	struct chunk chunk;
	for (uint64_t done = 0; object->kind != OBJECT_COMPUTED && done < size; done += chunk.size) {
		find_chunk(object, offset + done, size - done, &chunk);
		bool has_sign = is_signed && done + chunk.size == size;
		struct ir_value part =
			is_in_memory(&chunk) ? peek(reach,
						    watched_address(reach, object, offset + done, chunk.size,
								    chunk_address(reach, object, &chunk)),
						    chunk.size, has_sign)
					     : extract(reach, chunk_word(reach, object, &chunk),
						       chunk.offset % 8 * 8, 8 * chunk.size, has_sign);
		sum = done ? emit_arithmetic(reach->lowering, IR_OR, sum,
					     apply(reach, IR_SHIFT_LEFT, part, 8 * done))
			   : part;
	}
	return sum;
}

struct ir_value object_read(const struct reach *reach, const struct object *object)
{
	const struct debug_type *type = object->type;
	uint64_t size = bytes_used(object);
	if (object->bit_size)
		return extract(reach, object_bytes(reach, object, 0, size, false), object->bit_offset,
			       object->bit_size, type->is_signed);
	if (type->kind != DEBUG_FLOAT || size == 8)
		return object_bytes(reach, object, 0, size, type->is_signed);
	struct ir_value low = object_bytes(reach, object, 0, MIN(size, 8), false);
	if (!type->is_x87)
		return emit_runtime(reach->lowering, RUNTIME_FLOAT_TO_DOUBLE, low);
	return emit_runtime(reach->lowering, RUNTIME_X87_TO_DOUBLE, low,
			    object_bytes(reach, object, 8, X87_BYTES - 8, false));
}

static void write_chunk(const struct reach *reach, const struct object *object, const struct chunk *chunk,
			struct ir_value value)
{
	if (is_in_memory(chunk)) {
		struct ir_value address = chunk_address(reach, object, chunk);
		emit(reach->lowering, &(struct ir_instruction){ .op = IR_POKE,
								.a = address,
								.b = value,
								.width = (uint8_t)chunk->size,
								.label = fault_label(reach, address) });
		return;
	}
	const struct debug_piece *piece = chunk->piece;
	bool is_general = piece->kind == PIECE_REGISTER;
	// Code may count on a narrow value's extension, where it has a register to itself.
	if (object->bit_size || piece->size != object->type->size || chunk->size != piece->size)
		value = insert(reach, chunk_word(reach, object, chunk), 8 * chunk->offset, 8 * chunk->size,
			       value);
	emit(reach->lowering,
	     &(struct ir_instruction){ .op = is_general ? IR_SET_REGISTER : IR_SET_VECTOR,
				       .index = is_general ? gpr_to_dwarf(piece->number)
							   : DWARF_FIRST_VECTOR + piece->number,
				       .a = value });
}

struct ir_value object_write(const struct reach *reach, const struct object *object, struct ir_value value)
{
	const struct debug_type *type = object->type;
	uint64_t size = bytes_used(object);
	value = type->kind == DEBUG_BOOLEAN
			? emit_compare(reach->lowering, IR_UNEQUAL, value, constant(0))
			: extract(reach, value, 0, object->bit_size ?: 8 * size, type->is_signed);
	struct ir_value word = value;
	if (object->bit_size)
		word = insert(reach, object_bytes(reach, object, 0, size, false), object->bit_offset,
			      object->bit_size, value);
	struct chunk chunk;
	for (uint64_t done = 0; done < size; done += chunk.size) {
		find_chunk(object, done, size - done, &chunk);
		write_chunk(reach, object, &chunk, apply(reach, IR_SHIFT_RIGHT, word, 8 * done));
	}
	return value;
}
