// Reading and changing locals, globals and the rows of arrays.
#include "script/lower/lowering.h"

static struct address global_address(const struct variable *global)
{
	return in_space(IR_IN_GLOBALS, global->storage->offset);
}

static bool is_sharded(const struct lowering *lowering, const struct variable *variable)
{
	return lowering->in_target && !variable->owner && variable->storage->is_sharded;
}

struct ir_value descriptor_address(struct lowering *lowering, const struct variable *global)
{
	return emit_address(lowering, in_space(IR_IN_CONSTANTS, global->storage->descriptor));
}

struct ir_value shape_address(struct lowering *lowering, const struct variable *global)
{
	size_t within = global->as_array ? offsetof(struct array, shape) : 0;
	return emit_address(lowering, in_space(IR_IN_CONSTANTS, global->storage->descriptor + within));
}

static struct value zero_of(struct type *type)
{
	return type_kind(type) == TYPE_STRING ? (struct value){ .literal = "" } : value_of(constant(0));
}

struct value initial_value(struct lowering *lowering, struct variable *variable)
{
	return variable->initial ? lower_value(lowering, variable->initial) : zero_of(&variable->type);
}

struct value load_shared(struct lowering *lowering, struct address address, struct type *type,
			 struct ir_value buffer)
{
	if (type_kind(type) != TYPE_STRING)
		return value_of(emit_load(lowering, address));
	buffer = need_buffer(lowering, buffer);
	copy_string(lowering, buffer, value_of(emit_address(lowering, address)));
	return value_of(buffer);
}

static void store_shared(struct lowering *lowering, struct address address, struct type *type,
			 struct value value)
{
	if (type_kind(type) == TYPE_STRING)
		copy_string(lowering, emit_address(lowering, address), value);
	else
		emit_store(lowering, address, value.ir);
}

void assign_scalar(struct lowering *lowering, struct variable *variable, struct value value)
{
	if (!variable->owner)
		store_shared(lowering, global_address(variable), &variable->type, value);
	else if (type_kind(&variable->type) == TYPE_STRING)
		copy_string(lowering, local_value(lowering, variable).ir, value);
	else
		emit_move(lowering, local_value(lowering, variable).ir, value.ir);
}

struct ir_value pack_words(struct lowering *lowering, const struct value *values, size_t count)
{
	struct address words = frame_allocate(lowering, 8 * count);
	for (size_t i = 0; i < count; i++)
		emit_store(lowering, in_space(IR_IN_FRAME, words.offset + 8 * i),
			   operand(lowering, values[i]));
	return count ? emit_address(lowering, words) : constant(0);
}

static uint32_t given_keys(const struct node *node)
{
	uint32_t given = 0;
	for (size_t i = 0; i < node->list.count; i++)
		given |= (uint32_t)(node->list.items[i]->kind != NODE_WILDCARD) << i;
	return given;
}

struct ir_value lower_slice(struct lowering *lowering, const struct node *node, const struct node *then,
			    uint32_t *given)
{
	*given = given_keys(node);
	return pack_words(lowering, lower_list(lowering, node, then), node->list.count);
}

// The address of a row's value; unless `inserts`, 0 if there is no such row.
static struct ir_value find_row(struct lowering *lowering, const struct node *element,
				const struct value *keys, bool inserts)
{
	const struct variable *global = element->variable;
	const struct array *array = &global->storage->array;
	bool by_integer = array->key_count == 1 && !array->string_keys;
	enum runtime_call finder = by_integer ? RUNTIME_ARRAY_FIND_INTEGER : RUNTIME_ARRAY_FIND;
	enum runtime_call inserter = by_integer ? RUNTIME_ARRAY_INSERT_INTEGER : RUNTIME_ARRAY_INSERT;
	struct ir_value key = by_integer ? keys[0].ir : pack_words(lowering, keys, array->key_count);
	return emit_runtime_or(lowering, inserts ? failure_label(lowering, element) : IR_NO_LABEL,
			       inserts ? inserter : finder, descriptor_address(lowering, global), key);
}

struct ir_value find_aggregate(struct lowering *lowering, const struct node *node)
{
	if (node->kind == NODE_VARIABLE)
		return emit_address(lowering, global_address(node->variable));
	return find_row(lowering, node, lower_list(lowering, node, NULL), false);
}

static struct value read_element(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	struct ir_value row = find_row(lowering, node, lower_list(lowering, node, NULL), false);
	uint32_t missing = new_label(lowering);
	if (is_string(node)) {
		buffer = need_buffer(lowering, buffer);
		copy_string(lowering, buffer, zero_of(node->type));
		emit_branch(lowering, IR_EQUAL, row, constant(0), missing);
		copy_string(lowering, buffer, value_of(row));
		emit_label(lowering, missing);
		return value_of(buffer);
	}
	// The address of a missing row is its value too.
	emit_branch(lowering, IR_EQUAL, row, constant(0), missing);
	emit_move(lowering, row, emit_load(lowering, at_pointer(row, 0)));
	emit_label(lowering, missing);
	return value_of(row);
}

struct value local_value(struct lowering *lowering, const struct variable *variable)
{
	const struct local *local = &lowering->activation->locals[variable->index];
	return local->is_buffer ? value_of(emit_address(lowering, local->buffer)) : local->value;
}

struct value lower_read(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	struct variable *variable = node->variable;
	if (node->kind == NODE_ELEMENT)
		return read_element(lowering, node, buffer);
	if (variable->owner)
		return local_value(lowering, variable);
	if (is_fixed(variable))
		return initial_value(lowering, variable);
	return load_shared(lowering, global_address(variable), &variable->type, buffer);
}

static bool mentions(const struct node *node, const struct variable *variable)
{
	if (!node)
		return false;
	vector_each(item, &node->list)
		if (mentions(*item, variable))
			return true;
	return node->variable == variable || mentions(node->a, variable) || mentions(node->b, variable) ||
	       mentions(node->c, variable);
}

static struct value assign_local_string(struct lowering *lowering, const struct node *node)
{
	const struct variable *variable = node->a->variable;
	struct value local = local_value(lowering, variable);
	if (node->op == TOKEN_DOT)
		return join_strings(lowering, local.ir, local, lower_value(lowering, node->b));
	// Built in place, unless a catch could see it half made.
	if (lowering->on_catch == IR_NO_LABEL && !node->b->assigns && !mentions(node->b, variable))
		lower_to(lowering, node->b, local.ir);
	else
		copy_string(lowering, local.ir, lower_value(lowering, node->b));
	return local;
}

static struct value lower_assigned(struct lowering *lowering, const struct node *node)
{
	return node->op == TOKEN_ASSIGN || is_string(node->b)
		       ? lower_value(lowering, node->b)
		       : value_of(lower_integer(lowering, node->b, false));
}

// A local that is assigned in one place only has the type of what it is given there.
static void keep_type(struct lowering *lowering, const struct node *node, struct value value)
{
	const struct variable *variable = node->a->variable;
	struct value *local = &lowering->activation->locals[variable->index].value;
	if (node->op != TOKEN_ASSIGN || variable->assignments > 1 ||
	    variable->index < variable->owner->parameter_count)
		return;
	local->pointer = value.pointer;
	local->is_float = value.is_float;
}

static struct value assign_local_integer(struct lowering *lowering, const struct node *node)
{
	struct ir_value local = local_value(lowering, node->a->variable).ir, result = local;
	struct value assigned = lower_assigned(lowering, node);
	struct ir_value value = assigned.ir;
	keep_type(lowering, node, assigned);
	check_divisor(lowering, node, value);
	if (node->is_postfix) {
		result = new_register(lowering);
		emit_move(lowering, result, local);
	}
	emit_move(lowering, local,
		  node->op == TOKEN_ASSIGN ? value : apply_operator(lowering, node->op, local, value));
	return value_of(result);
}

struct value lower_assignment(struct lowering *lowering, const struct node *node)
{
	const struct node *target = node->a;
	struct variable *variable = target->variable;
	if (variable->owner)
		return is_string(node) ? assign_local_string(lowering, node)
				       : assign_local_integer(lowering, node);
	const struct value *keys = lower_list(lowering, target, node->b);
	struct value value = lower_assigned(lowering, node);
	if (is_sharded(lowering, variable)) {
		if (node->op == TOKEN_MINUS)
			value.ir = emit_arithmetic(lowering, IR_SUBTRACT, constant(0), value.ir);
		emit(lowering, &(struct ir_instruction){ .op = IR_SHARD_ADD,
							 .a = value.ir,
							 .offset = variable->storage->shard_offset });
		return value;
	}
	check_divisor(lowering, node, value.ir);
	struct address address = variable->as_array ? at_pointer(find_row(lowering, target, keys, true), 0)
						    : global_address(variable);
	struct value before = { 0 };
	if (node->op != TOKEN_ASSIGN) {
		before = load_shared(lowering, address, node->type, NOTHING);
		value = is_string(node) ? join_strings(lowering, before.ir, before, value)
					: value_of(apply_operator(lowering, node->op, before.ir, value.ir));
	}
	store_shared(lowering, address, node->type, value);
	return node->is_postfix ? before : value;
}

struct value lower_sample(struct lowering *lowering, const struct node *node)
{
	const struct variable *global = node->a->variable;
	const struct value *keys = lower_list(lowering, node->a, node->b);
	struct value sample = value_of(lower_integer(lowering, node->b, false));
	struct address address = global_address(global);
	if (is_sharded(lowering, global) && !global->shape.linear_count && !global->shape.has_variance) {
		emit(lowering, &(struct ir_instruction){ .op = IR_SHARD_SAMPLE,
							 .a = sample.ir,
							 .index = global->shape.has_log,
							 .offset = global->storage->shard_offset });
		return sample;
	}
	if (is_sharded(lowering, global))
		address = in_space(IR_IN_SHARD, global->storage->shard_offset);
	else if (global->as_array)
		address = at_pointer(find_row(lowering, node->a, keys, true), 0);
	emit_runtime(lowering, RUNTIME_AGGREGATE_ADD, emit_address(lowering, address),
		     shape_address(lowering, global), sample.ir);
	return sample;
}

struct value lower_member(struct lowering *lowering, const struct node *node)
{
	uint32_t given = given_keys(node);
	if (given == (1U << node->list.count) - 1) {
		struct ir_value row = find_row(lowering, node, lower_list(lowering, node, NULL), false);
		return value_of(emit_compare(lowering, IR_UNEQUAL, row, constant(0)));
	}
	struct ir_value keys = lower_slice(lowering, node, NULL, &given);
	return value_of(emit_runtime(lowering, RUNTIME_ARRAY_CONTAINS,
				     descriptor_address(lowering, node->variable), keys, constant(given)));
}

void lower_delete(struct lowering *lowering, const struct node *node)
{
	struct variable *variable = node->variable;
	if (node->kind == NODE_ELEMENT) {
		uint32_t given;
		struct ir_value keys = lower_slice(lowering, node, NULL, &given);
		emit_runtime(lowering, RUNTIME_ARRAY_DELETE, descriptor_address(lowering, variable), keys,
			     constant(given));
	} else if (variable->as_array) {
		emit_runtime(lowering, RUNTIME_ARRAY_CLEAR, descriptor_address(lowering, variable));
	} else if (variable->as_aggregate) {
		emit_runtime(lowering, RUNTIME_AGGREGATE_CLEAR, find_aggregate(lowering, node),
			     shape_address(lowering, variable));
	} else {
		assign_scalar(lowering, variable, zero_of(&variable->type));
	}
}
