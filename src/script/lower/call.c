// Calls of the script's and the library's functions.
//
// One that is not inlined takes the depth of calls, then a buffer if it returns a string, then its own
// parameters. A string is passed as its address, and copied only if the function assigns to it.
#include "script/lower/lowering.h"

void activate(struct lowering *lowering, struct activation *activation, const struct value *arguments)
{
	const struct routine *routine = activation->routine;
	activation->locals =
		pool_allocate(lowering->compiler, (routine->locals.count + 1) * sizeof(struct local));
	activation->on_return = new_label(lowering);
	lowering->activation = activation;
	for (size_t i = 0; i < routine->locals.count; i++) {
		struct variable *variable = routine->locals.items[i];
		struct local *local = &activation->locals[i];
		struct value first =
			i < routine->parameter_count ? arguments[i] : initial_value(lowering, variable);
		count_step(lowering);
		if (!variable->is_changed) {
			local->value = first;
			continue;
		}
		local->is_buffer = type_kind(&variable->type) == TYPE_STRING;
		if (local->is_buffer)
			local->buffer = frame_allocate(lowering, (uint64_t)string_capacity(lowering).number);
		else
			local->value = value_of(new_register(lowering));
		if (!variable->starts_assigned)
			assign_scalar(lowering, variable, first);
	}
}

// The expression of a `return` that ends the body and is the only one; otherwise NULL.
static const struct node *sole_result(const struct routine *function)
{
	const struct nodes *body = &function->body->list;
	if (function->returns != 1 || body->items[body->count - 1]->kind != NODE_RETURN)
		return NULL;
	return body->items[body->count - 1]->a;
}

static struct value lower_body(struct lowering *lowering, struct routine *function,
			       const struct value *arguments, struct ir_value buffer)
{
	struct activation activation = { .routine = function }, *outer = lowering->activation;
	activate(lowering, &activation, arguments);
	enum type_kind kind = type_kind(&function->result);
	struct value result;
	if (sole_result(function)) {
		// Keeps a constant a constant, and a string where it is.
		for (size_t i = 0; i + 1 < function->body->list.count; i++)
			lower_statement(lowering, function->body->list.items[i]);
		result = lower_into(lowering, sole_result(function), buffer);
	} else {
		activation.result =
			kind == TYPE_STRING ? need_buffer(lowering, buffer) : new_register(lowering);
		lower_statement(lowering, function->body);
		if (kind == TYPE_STRING)
			copy_string(lowering, activation.result, string_literal(lowering, ""));
		else
			emit_move(lowering, activation.result, constant(0));
		emit_label(lowering, activation.on_return);
		result = value_of(activation.result);
	}
	lowering->activation = outer;
	return result;
}

uint32_t add_function(struct program_builder *builder, const char *name)
{
	vector_push(&builder->program->functions, (struct ir_function){ .name = text_copy(name) });
	return (uint32_t)builder->program->functions.count - 1;
}

void lower_function(struct program_builder *builder, struct pending_function pending)
{
	struct routine *function = pending.routine;
	uint32_t index = function->lowered[pending.in_target] - 1;
	struct lowering lowering = lowering_start(builder, index, pending.in_target, function->place);
	bool returns_string = type_kind(&function->result) == TYPE_STRING;
	struct value parameters[MOST_PARAMETERS];
	lowering.depth = new_register(&lowering);
	struct ir_value buffer = returns_string ? new_register(&lowering) : NOTHING;
	for (size_t i = 0; i < function->parameter_count; i++)
		parameters[i] = value_of(new_register(&lowering));
	builder->program->functions.items[index].parameter_count = lowering.register_count;

	struct value result = lower_body(&lowering, function, parameters, buffer);
	if (returns_string)
		copy_string(&lowering, buffer, result);
	emit_return(&lowering, returns_string ? constant(0) : result.ir);
	emit_label(&lowering, lowering.on_failure);
	emit_return(&lowering, constant(0));
	lowering_finish(&lowering);
}

static struct value call_function(struct lowering *lowering, const struct node *node,
				  const struct value *arguments, struct ir_value buffer)
{
	struct routine *function = node->function;
	uint32_t *lowered = &function->lowered[lowering->in_target];
	if (!*lowered) {
		*lowered = 1 + add_function(lowering->builder, function->name->text);
		pool_push(lowering->compiler, &lowering->builder->pending,
			  (struct pending_function){ function, lowering->in_target });
	}
	// Outside a loop a handler makes only so many calls itself; functions can multiply them without
	// bound.
	if (lowering->depth.kind != IR_CONSTANT) {
		check_nesting(lowering, node);
		count_action(lowering, node);
	}
	struct ir_value passed[2 + MOST_PARAMETERS];
	size_t count = 0;
	passed[count++] = emit_arithmetic(lowering, IR_ADD, lowering->depth, constant(1));
	if (is_string(node))
		passed[count++] = buffer = need_buffer(lowering, buffer);
	for (size_t i = 0; i < node->list.count; i++)
		passed[count++] = operand(lowering, arguments[i]);
	struct ir_value result =
		emit_call(lowering, IR_CALL, *lowered - 1, callee_failure_label(lowering), passed, count);
	return value_of(is_string(node) ? buffer : result);
}

struct value lower_call(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	const struct value *arguments = lower_list(lowering, node, NULL);
	if (node->builtin)
		return node->builtin->lower(lowering, &(struct invocation){ node, arguments, buffer });
	if (!node->function->is_inlined)
		return call_function(lowering, node, arguments, buffer);
	uint32_t library_call = lowering->library_call;
	if (node->function->origin == FROM_LIBRARY)
		lowering->library_call = reported_place(lowering, node);
	struct value result = lower_body(lowering, node->function, arguments, buffer);
	lowering->library_call = library_call;
	return result;
}
