#include <string.h>

#include "script/check/checker.h"

static void check_expression(struct checker *checker, struct node *node, bool is_used);

void check_value(struct checker *checker, struct node *node)
{
	check_expression(checker, node, true);
	if (type_kind(node->type) == TYPE_VOID)
		compile_error(checker->compiler, node->place, "%s() returns no value", node->name->text);
}

void check_typed(struct checker *checker, struct node *node, enum type_kind kind)
{
	check_value(checker, node);
	unify(checker, node, &(struct type){ .kind = kind });
}

void check_effect(struct checker *checker, struct node *node)
{
	check_expression(checker, node, false);
}

static void require_assignable(struct checker *checker, const struct node *node)
{
	if (node->a->kind != NODE_VARIABLE && node->a->kind != NODE_ELEMENT)
		compile_error(checker->compiler, node->place,
			      "only a variable or an array's element can be changed");
}

static enum type_kind operand_kind(enum token_kind op)
{
	return op == TOKEN_DOT ? TYPE_STRING : TYPE_LONG;
}

static void check_assignment(struct checker *checker, struct node *node, bool is_used)
{
	if (node->a->kind == NODE_TARGET) {
		check_target_change(checker, node->a);
		check_typed(checker, node->b, TYPE_LONG);
		unify(checker, node->a, &(struct type){ .kind = operand_kind(node->op) });
		node->type = node->a->type;
		return;
	}
	require_assignable(checker, node);
	enum access access = ACCESS_WRITE;
	if (is_used && node->op != TOKEN_ASSIGN)
		access |= ACCESS_READ;
	else if (node->op == TOKEN_PLUS || node->op == TOKEN_MINUS)
		access = ACCESS_ACCUMULATE;
	check_value(checker, node->b);
	check_reference(checker, node->a, access);
	node->a->variable->rises +=
		node->op == TOKEN_PLUS && node->b->kind == NODE_NUMBER && node->b->number >= 0;
	if (node->op != TOKEN_ASSIGN)
		unify(checker, node->a, &(struct type){ .kind = operand_kind(node->op) });
	unify(checker, node->b, node->a->type);
	node->type = node->a->type;
}

static enum type_kind check_binary(struct checker *checker, struct node *node, bool is_used)
{
	if (token_compares(node->op)) {
		check_value(checker, node->a);
		check_value(checker, node->b);
		unify(checker, node->b, node->a->type);
		return TYPE_LONG;
	}
	check_typed(checker, node->a, operand_kind(node->op));
	// As in `done && exit()`.
	if (!is_used && (node->op == TOKEN_BOTH || node->op == TOKEN_EITHER))
		check_effect(checker, node->b);
	else
		check_typed(checker, node->b, operand_kind(node->op));
	return operand_kind(node->op);
}

static void check_statistic(struct checker *checker, struct node *node)
{
	check_aggregate(checker, node->a, ACCESS_READ);
	node->a->variable->shape.has_variance |= node->number == AGGREGATE_VARIANCE;
	vector_each(shift, &node->list)
		if ((*shift)->number < 0 || (*shift)->number > 62)
			compile_error(checker->compiler, (*shift)->place,
				      "the scale of @variance is from 0 to 62 bits");
}

void check_histogram(struct checker *checker, struct node *node)
{
	struct compiler *compiler = checker->compiler;
	check_aggregate(checker, node->a, ACCESS_READ);
	struct aggregate_shape *shape = &node->a->variable->shape;
	if (!node->list.count) {
		shape->has_log = true;
		node->number = HISTOGRAM_LOG;
		return;
	}
	struct node **numbers = node->list.items;
	struct linear_histogram linear = { numbers[0]->number, numbers[1]->number, numbers[2]->number };
	if (linear.low > linear.high || linear.step <= 0)
		compile_error(compiler, node->place,
			      "@hist_linear(AGGREGATE, LOW, HIGH, STEP) needs LOW <= HIGH and STEP > 0");
	if (linear_buckets(&linear) > LINEAR_MOST_BUCKETS)
		compile_error(compiler, node->place,
			      "a histogram can have at most %d buckets; use a larger step",
			      LINEAR_MOST_BUCKETS);
	for (node->number = 0; node->number < shape->linear_count; node->number++)
		if (memcmp(&shape->linear[node->number], &linear, sizeof(linear)) == 0)
			return;
	if (shape->linear_count == LINEAR_MOST_HISTOGRAMS)
		compile_error(compiler, node->place,
			      "an aggregate can have at most %d different linear histograms; give the "
			      "samples to a second aggregate too",
			      LINEAR_MOST_HISTOGRAMS);
	shape->linear[shape->linear_count++] = linear;
}

static void check_entry(struct checker *checker, struct node *node)
{
	struct routine *probe = checker->routine;
	if (probe->name)
		compile_error(
			checker->compiler, node->place,
			"@entry cannot be used in a function; use it in the return probe and pass its value");
	if (checker->unit == &probe->at_entry)
		compile_error(checker->compiler, node->place, "@entry cannot be used inside @entry");
	const struct node *walk = checker->walk;
	checker->unit = &probe->at_entry;
	checker->walk = NULL;
	check_value(checker, node->a);
	checker->unit = &probe->unit;
	checker->walk = walk;
	node->type = node->a->type;
	node->is_only_tested = checker->is_testing;
	node->number = (int64_t)probe->unit.entries.count;
	pool_push(checker->compiler, &probe->unit.entries, node);
}

static void check_expression(struct checker *checker, struct node *node, bool is_used)
{
	enum type_kind kind = TYPE_LONG;
	checker->unit->size++;
	switch (node->kind) {
	case NODE_STRING:
		kind = TYPE_STRING;
		break;
	case NODE_VARIABLE:
	case NODE_ELEMENT:
		check_reference(checker, node, ACCESS_READ);
		return;
	case NODE_TARGET:
		check_target(checker, node);
		return;
	case NODE_DEFINED:
		check_defined(checker, node);
		return;
	case NODE_UNARY:
		check_typed(checker, node->a, TYPE_LONG);
		break;
	case NODE_BINARY:
		kind = check_binary(checker, node, is_used);
		break;
	case NODE_CHOICE:
		check_typed(checker, node->a, TYPE_LONG);
		check_value(checker, node->b);
		check_value(checker, node->c);
		unify(checker, node->c, node->b->type);
		node->type = node->b->type;
		return;
	case NODE_ASSIGN:
		check_assignment(checker, node, is_used);
		return;
	case NODE_SAMPLE:
		require_assignable(checker, node);
		check_aggregate(checker, node->a, ACCESS_ACCUMULATE);
		check_typed(checker, node->b, TYPE_LONG);
		break;
	case NODE_MEMBER:
		check_slice(checker, node, node->list.count, ACCESS_READ);
		break;
	case NODE_CALL:
		check_call(checker, node);
		return;
	case NODE_STATISTIC:
		check_statistic(checker, node);
		break;
	case NODE_HISTOGRAM:
		compile_error(
			checker->compiler, node->place,
			"a histogram can only be indexed, walked with foreach, or printed by itself, as in "
			"print(@hist_log(x))");
	case NODE_BUCKET:
		check_histogram(checker, node->a);
		check_typed(checker, node->b, TYPE_LONG);
		break;
	case NODE_ENTRY:
		check_entry(checker, node);
		return;
	default:
		break;
	}
	node->type = type_new(checker, kind, node->place);
}
