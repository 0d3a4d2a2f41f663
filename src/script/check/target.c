// What can be said of the program's data before any site is known: it is an integer, or text.
#include <string.h>

#include "script/check/checker.h"

// Whether an expression means the same at a call's entry, where the script's variables may differ.
static bool is_of_program(const struct node *node)
{
	if (!node || node->kind == NODE_NUMBER || is_member_step(node))
		return true;
	if (node->kind != NODE_TARGET && node->kind != NODE_UNARY && node->kind != NODE_BINARY)
		return false;
	vector_each(step, &node->list)
		if (!is_of_program(*step))
			return false;
	return is_of_program(node->a) && is_of_program(node->b);
}

static void require_site(struct checker *checker, const struct node *node)
{
	const struct target *target = node->target;
	if (target->module || target->root == ROOT_EXPRESSION)
		return;
	checker->routine->uses_site = true;
	if (!checker->routine->name)
		return;
	if (target->root == ROOT_CAST || target->root == ROOT_GLOBAL)
		compile_error(checker->compiler, node->place,
			      "in a function this needs a module, as in @cast(p, \"TYPE\", \"MODULE\") or "
			      "@var(\"NAME\", \"MODULE\")");
	compile_error(checker->compiler, node->place,
		      "$%s cannot be used in a function; use it in the probe and pass its value",
		      target->name);
}

static bool may_be_captured(const struct checker *checker, const struct target *target)
{
	if (checker->unit != &checker->routine->unit)
		return false;
	if (target->root == ROOT_VARIABLE)
		return strcmp(target->name, "return") != 0;
	return target->root >= ROOT_PARAMETERS && target->root <= ROOT_VARIABLES;
}

static void check_parts(struct checker *checker, struct node *node)
{
	require_site(checker, node);
	if (node->a)
		check_typed(checker, node->a, TYPE_LONG);
	vector_each(step, &node->list)
		if (!is_member_step(*step))
			check_typed(checker, *step, TYPE_LONG);
	node->type = type_new(checker, target_is_text(node->target) ? TYPE_STRING : TYPE_LONG, node->place);
}

void check_target(struct checker *checker, struct node *node)
{
	check_parts(checker, node);
	node->is_only_tested = checker->is_testing;
	if (!may_be_captured(checker, node->target))
		return;
	node->target->is_captured = true;
	node->target->uses_script = !is_of_program(node);
	node->number = (int64_t)checker->routine->captures.count;
	pool_push(checker->compiler, &checker->routine->captures, node);
}

void check_target_change(struct checker *checker, struct node *node)
{
	if (target_is_text(node->target) || node->target->takes_address)
		compile_error(checker->compiler, node->place, "this is a value, which cannot be changed");
	if (!checker->compiler->options->may_change_program)
		compile_error(checker->compiler, node->place,
			      "this would change the probed program; run with -g to allow that");
	check_parts(checker, node);
}

void check_defined(struct checker *checker, struct node *node)
{
	bool was_testing = checker->is_testing;
	checker->is_testing |= !node->b;
	check_value(checker, node->a);
	checker->is_testing = was_testing;
	checker->routine->tests_site = true;
	if (node->b) {
		check_value(checker, node->b);
		unify(checker, node->b, node->a->type);
	}
	node->type = node->b ? node->a->type : type_new(checker, TYPE_LONG, node->place);
}
