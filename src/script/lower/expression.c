#include "script/lower/lowering.h"

struct value lower_value(struct lowering *lowering, const struct node *node)
{
	return lower_into(lowering, node, NOTHING);
}

struct value lower_to(struct lowering *lowering, const struct node *node, struct ir_value destination)
{
	struct value value = lower_into(lowering, node, is_string(node) ? destination : NOTHING);
	if (is_string(node))
		copy_string(lowering, destination, value);
	else
		emit_move(lowering, destination, value.ir);
	return value;
}

struct value lower_lasting(struct lowering *lowering, const struct node *node, bool assignment_follows)
{
	struct value value = lower_value(lowering, node);
	if (!assignment_follows || value.ir.kind != IR_VIRTUAL)
		return value;
	struct ir_value copy = is_string(node) ? need_buffer(lowering, NOTHING) : new_register(lowering);
	if (is_string(node))
		copy_string(lowering, copy, value);
	else
		emit_move(lowering, copy, value.ir);
	value.ir = copy;
	return value;
}

static void refuse_float(struct lowering *lowering, const struct node *node)
{
	refuse_value(lowering, reported_place(lowering, node),
		     "this is a floating-point number, and scripts compute only with integers; print it, or "
		     "convert it with fp_to_long()");
}

struct ir_value lower_integer(struct lowering *lowering, const struct node *node, bool assignment_follows)
{
	struct value value = lower_lasting(lowering, node, assignment_follows);
	if (value.is_float)
		refuse_float(lowering, node);
	return value.ir;
}

struct value *lower_list(struct lowering *lowering, const struct node *node, const struct node *then)
{
	struct value *values = pool_allocate(lowering->compiler, (node->list.count + 1) * sizeof(*values));
	for (size_t i = 0; i < node->list.count; i++)
		values[i] = lower_lasting(lowering, node->list.items[i],
					  node->assigns || (then && then->assigns));
	return values;
}

struct comparison {
	enum ir_condition condition;
	struct ir_value a, b;
};

static struct comparison lower_comparison(struct lowering *lowering, const struct node *node)
{
	static const enum ir_condition conditions[TOKEN_KINDS] = {
		[TOKEN_EQUAL] = IR_EQUAL,     [TOKEN_UNEQUAL] = IR_UNEQUAL, [TOKEN_LESS] = IR_LESS,
		[TOKEN_AT_MOST] = IR_AT_MOST, [TOKEN_GREATER] = IR_GREATER, [TOKEN_AT_LEAST] = IR_AT_LEAST,
	};
	struct value a = lower_lasting(lowering, node->a, node->b->assigns);
	struct value b = lower_value(lowering, node->b);
	if (a.is_float || b.is_float)
		refuse_float(lowering, a.is_float ? node->a : node->b);
	if (is_string(node->a))
		return (struct comparison){ conditions[node->op], compare_strings(lowering, a, b),
					    constant(0) };
	return (struct comparison){ conditions[node->op], a.ir, b.ir };
}

void lower_branch(struct lowering *lowering, const struct node *node, bool wanted, uint32_t label)
{
	if (node->kind == NODE_UNARY && node->op == TOKEN_NOT) {
		lower_branch(lowering, node->a, !wanted, label);
		return;
	}
	if (is_logical(node)) {
		bool deciding = node->op == TOKEN_EITHER;
		uint32_t past = new_label(lowering);
		lower_branch(lowering, node->a, deciding, deciding == wanted ? label : past);
		lower_branch(lowering, node->b, wanted, label);
		emit_label(lowering, past);
		return;
	}
	struct comparison test =
		node->kind == NODE_BINARY && token_compares(node->op)
			? lower_comparison(lowering, node)
			: (struct comparison){ IR_UNEQUAL, lower_value(lowering, node).ir, constant(0) };
	emit_branch(lowering, wanted ? test.condition : condition_negated(test.condition), test.a, test.b,
		    label);
}

static struct ir_value lower_truth(struct lowering *lowering, const struct node *node)
{
	uint32_t is_false = new_label(lowering), past = new_label(lowering);
	lower_branch(lowering, node, false, is_false);
	if (lowering->is_unreachable || !lowering->label_is_used.items[is_false]) {
		bool truth = !lowering->is_unreachable;
		emit_label(lowering, is_false);
		return constant(truth);
	}
	struct ir_value truth = new_register(lowering);
	emit_move(lowering, truth, constant(1));
	emit_jump(lowering, past);
	emit_label(lowering, is_false);
	emit_move(lowering, truth, constant(0));
	emit_label(lowering, past);
	return truth;
}

static struct value lower_choice(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	uint32_t otherwise = new_label(lowering), past = new_label(lowering);
	struct ir_value result = is_string(node) ? need_buffer(lowering, buffer) : new_register(lowering);
	lower_branch(lowering, node->a, false, otherwise);
	if (lowering->is_unreachable || !lowering->label_is_used.items[otherwise]) {
		const struct node *chosen = lowering->is_unreachable ? node->c : node->b;
		emit_label(lowering, otherwise);
		return lower_into(lowering, chosen, is_string(node) ? result : NOTHING);
	}
	struct value first = lower_to(lowering, node->b, result);
	emit_jump(lowering, past);
	emit_label(lowering, otherwise);
	struct value second = lower_to(lowering, node->c, result);
	emit_label(lowering, past);
	if (first.is_float != second.is_float)
		refuse_float(lowering, first.is_float ? node->b : node->c);
	return (struct value){ .ir = result, .is_float = first.is_float };
}

void check_divisor(struct lowering *lowering, const struct node *node, struct ir_value divisor)
{
	if ((node->op == TOKEN_SLASH || node->op == TOKEN_PERCENT) &&
	    (divisor.kind != IR_CONSTANT || !divisor.number))
		emit_branch(lowering, IR_EQUAL, divisor, constant(0),
			    error_label(lowering, node, "division by 0"));
}

struct ir_value apply_operator(struct lowering *lowering, enum token_kind op, struct ir_value a,
			       struct ir_value b)
{
	static const enum ir_op operations[TOKEN_KINDS] = {
		[TOKEN_PLUS] = IR_ADD,
		[TOKEN_MINUS] = IR_SUBTRACT,
		[TOKEN_STAR] = IR_MULTIPLY,
		[TOKEN_SLASH] = IR_DIVIDE,
		[TOKEN_PERCENT] = IR_REMAINDER,
		[TOKEN_AND] = IR_AND,
		[TOKEN_OR] = IR_OR,
		[TOKEN_XOR] = IR_XOR,
		[TOKEN_SHIFT_LEFT] = IR_SHIFT_LEFT,
		[TOKEN_SHIFT_RIGHT] = IR_SHIFT_RIGHT,
	};
	return emit_arithmetic(lowering, operations[op], a, b);
}

static struct value lower_join(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	buffer = need_buffer(lowering, buffer);
	struct value left = lower_into(lowering, node->a, buffer);
	if (node->b->assigns) {
		copy_string(lowering, buffer, left);
		left = value_of(buffer);
	}
	return join_strings(lowering, buffer, left, lower_value(lowering, node->b));
}

static struct ir_value lower_binary(struct lowering *lowering, const struct node *node)
{
	if (is_logical(node))
		return lower_truth(lowering, node);
	if (token_compares(node->op)) {
		struct comparison test = lower_comparison(lowering, node);
		return emit_compare(lowering, test.condition, test.a, test.b);
	}
	struct ir_value a = lower_integer(lowering, node->a, node->b->assigns);
	struct ir_value b = lower_integer(lowering, node->b, false);
	check_divisor(lowering, node, b);
	return apply_operator(lowering, node->op, a, b);
}

static struct ir_value lower_unary(struct lowering *lowering, const struct node *node)
{
	struct ir_value a = lower_integer(lowering, node->a, false);
	switch (node->op) {
	case TOKEN_MINUS:
		return emit_arithmetic(lowering, IR_SUBTRACT, constant(0), a);
	case TOKEN_COMPLEMENT:
		return emit_arithmetic(lowering, IR_XOR, a, constant(-1));
	case TOKEN_NOT:
		return emit_compare(lowering, IR_EQUAL, a, constant(0));
	default:
		return a;
	}
}

static struct ir_value lower_statistic(struct lowering *lowering, const struct node *node)
{
	struct ir_value aggregate = find_aggregate(lowering, node->a);
	bool may_fail = node->number != AGGREGATE_COUNT && node->number != AGGREGATE_SUM;
	return emit_runtime_or(lowering, may_fail ? failure_label(lowering, node) : IR_NO_LABEL,
			       RUNTIME_AGGREGATE_READ, aggregate, shape_address(lowering, node->a->variable),
			       constant(node->number));
}

static struct ir_value lower_bucket(struct lowering *lowering, const struct node *node)
{
	const struct node *histogram = node->a;
	// The row is found last, since working out the bucket could move it.
	struct ir_value bucket = lower_lasting(lowering, node->b, histogram->assigns).ir;
	struct ir_value aggregate = find_aggregate(lowering, histogram->a);
	return emit_runtime_or(lowering, failure_label(lowering, node), RUNTIME_HISTOGRAM_BUCKET, aggregate,
			       shape_address(lowering, histogram->a->variable), constant(histogram->number),
			       bucket);
}

struct value lower_into(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	count_step(lowering);
	switch (node->kind) {
	case NODE_STRING:
		return string_literal(lowering, node->text);
	case NODE_VARIABLE:
	case NODE_ELEMENT:
		return lower_read(lowering, node, buffer);
	case NODE_UNARY:
		return value_of(lower_unary(lowering, node));
	case NODE_BINARY:
		return node->op == TOKEN_DOT ? lower_join(lowering, node, buffer)
					     : value_of(lower_binary(lowering, node));
	case NODE_CHOICE:
		return lower_choice(lowering, node, buffer);
	case NODE_ASSIGN:
		return node->a->kind == NODE_TARGET ? lower_target_change(lowering, node)
						    : lower_assignment(lowering, node);
	case NODE_SAMPLE:
		return lower_sample(lowering, node);
	case NODE_MEMBER:
		return lower_member(lowering, node);
	case NODE_CALL:
		return lower_call(lowering, node, buffer);
	case NODE_PRINT:
		return lower_print(lowering, node, buffer);
	case NODE_STATISTIC:
		return value_of(lower_statistic(lowering, node));
	case NODE_BUCKET:
		return value_of(lower_bucket(lowering, node));
	case NODE_ENTRY:
		return read_pouch(lowering, node, &lowering->pouch[node->number]);
	case NODE_TARGET:
		return lower_target(lowering, node, buffer);
	case NODE_DEFINED:
		return lower_defined(lowering, node, buffer);
	default: // a number, or a wildcard, whose value nothing reads
		return value_of(constant(node->number));
	}
}
