#include "script/check/checker.h"

static void check_statement(struct checker *checker, struct node *node);

static void check_bound(struct checker *checker, struct node *variable, struct type *type)
{
	check_reference(checker, variable, ACCESS_WRITE);
	unify(checker, variable, type);
}

static void check_histogram_walk(struct checker *checker, struct node *node)
{
	const struct walk *walk = node->walk;
	check_histogram(checker, node->a);
	if (walk->keys.count != 1)
		compile_error(checker->compiler, node->place, "a histogram has one key, the bucket's number");
	if (walk->sort == BY_VALUE)
		compile_error(checker->compiler, node->place,
			      "a histogram's buckets can be sorted only by their number");
	struct type *integer = type_new(checker, TYPE_LONG, NO_PLACE);
	check_bound(checker, walk->keys.items[0], integer);
	if (walk->value)
		check_bound(checker, walk->value, integer);
	check_statement(checker, node->b);
}

static void check_array_walk(struct checker *checker, struct node *node)
{
	struct walk *walk = node->walk;
	if (node->a->list.count && node->a->list.count != walk->keys.count)
		compile_error(checker->compiler, node->a->place,
			      "this slice has %zu keys, but the foreach names %zu", node->a->list.count,
			      walk->keys.count);
	check_slice(checker, node->a, walk->keys.count, ACCESS_READ);
	struct variable *array = node->a->variable;
	for (size_t i = 0; i < walk->keys.count; i++)
		check_bound(checker, walk->keys.items[i], &array->keys[i]);
	if (walk->value) {
		use_as_value(checker, array, walk->value->place);
		check_bound(checker, walk->value, &array->type);
	}
	if (walk->statistic_place) {
		use_as_aggregate(checker, array, walk->statistic_place);
		array->shape.has_variance |= walk->statistic == AGGREGATE_VARIANCE;
	}
	walk->outer = checker->walk;
	checker->walk = node;
	array->walks++;
	check_statement(checker, node->b);
	array->walks--;
	checker->walk = walk->outer;
}

static void check_return(struct checker *checker, struct node *node)
{
	struct routine *function = checker->routine;
	if (node->a) {
		check_value(checker, node->a);
		unify(checker, node->a, &function->result);
	} else if (type_kind(&function->result) != TYPE_VOID) {
		compile_error(checker->compiler, node->place,
			      "%s() returns a value, so this 'return' needs one", function->name->text);
	}
}

static void check_statement(struct checker *checker, struct node *node)
{
	if (!node)
		return;
	checker->unit->size++;
	switch (node->kind) {
	case NODE_BLOCK:
		vector_each(statement, &node->list)
			check_statement(checker, *statement);
		break;
	case NODE_IF:
	case NODE_LOOP:
		if (node->a)
			check_typed(checker, node->a, TYPE_LONG);
		check_statement(checker, node->b);
		check_statement(checker, node->c);
		break;
	case NODE_FOREACH:
		if (node->walk->limit)
			check_typed(checker, node->walk->limit, TYPE_LONG);
		if (node->a->kind == NODE_HISTOGRAM)
			check_histogram_walk(checker, node);
		else
			check_array_walk(checker, node);
		break;
	case NODE_TRY:
		check_statement(checker, node->a);
		if (node->c)
			check_bound(checker, node->c, type_new(checker, TYPE_STRING, NO_PLACE));
		check_statement(checker, node->b);
		break;
	case NODE_DELETE:
		// Counts as a read, so that a script that tidies up after itself prints nothing more.
		if (node->a->kind == NODE_ELEMENT)
			check_slice(checker, node->a, node->a->list.count, ACCESS_READ | ACCESS_WRITE);
		else
			check_whole(checker, node->a, ACCESS_READ | ACCESS_WRITE);
		break;
	case NODE_RETURN:
		check_return(checker, node);
		break;
	case NODE_BREAK:
	case NODE_CONTINUE:
	case NODE_NEXT:
		break;
	default:
		check_effect(checker, node);
	}
}

// A statement that always runs, unless the routine has ended.
static void check_outermost(struct checker *checker, struct node *node)
{
	size_t known_locals = checker->routine->locals.count;
	check_statement(checker, node);
	if (node->kind != NODE_ASSIGN || node->op != TOKEN_ASSIGN || node->b->assigns)
		return;
	struct variable *variable = node->a->variable;
	if (variable && variable->owner && variable->index >= known_locals && !variable->first_read)
		variable->starts_assigned = true;
}

static void check_body(struct checker *checker, struct routine *routine)
{
	checker->routine = routine;
	checker->unit = &routine->unit;
	vector_each(parameter, &routine->locals)
		(*parameter)->name->local = *parameter;
	vector_each(point, &routine->points)
		if (point->condition)
			check_typed(checker, point->condition, TYPE_LONG);
	vector_each(point, &routine->points)
		if (point->watch)
			check_watch(checker, point->watch);
	vector_each(statement, &routine->body->list)
		check_outermost(checker, *statement);
	warn_of_unassigned(checker);
}

void check_routine(struct compiler *compiler, struct routine *routine)
{
	struct checker checker = { .compiler = compiler };
	if (routine->name)
		refuse_redefinition(&checker, routine);
	check_body(&checker, routine);
	while (checker.queue.count)
		check_body(&checker, checker.queue.items[--checker.queue.count]);
}

void check_script(struct compiler *compiler)
{
	vector_each(item, &compiler->globals) {
		struct variable *global = *item;
		if (!global->initial)
			continue;
		global->as_scalar = global->as_value = global->place;
		global->type =
			(struct type){ .kind = global->initial->kind == NODE_STRING ? TYPE_STRING : TYPE_LONG,
				       .place = global->initial->place };
	}
	vector_each(function, &compiler->functions)
		if ((*function)->origin == FROM_SCRIPT)
			check_routine(compiler, *function);
	vector_each(probe, &compiler->probes)
		check_routine(compiler, *probe);
}
