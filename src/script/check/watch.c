// What a watch point may say, and which of its names are the program's.
#include <string.h>

#include "script/check/checker.h"

// A name with no `$` is the script's if that has such a global.
static void claim_for_script(struct compiler *compiler, struct node *node)
{
	const struct target *target = node->target;
	struct name *name = target->is_bare ? intern(compiler, target->name, strlen(target->name)) : NULL;
	if (!name || !name->global[FROM_SCRIPT] || node->list.count > 1 ||
	    (node->list.count && is_member_step(node->list.items[0])))
		return;
	node->kind = node->list.count ? NODE_ELEMENT : NODE_VARIABLE;
	node->name = name;
}

// `term` is the variable whose address the node helps to work out, or NULL.
static void survey(struct compiler *compiler, struct watch *watch, struct node *node, const struct node *term)
{
	if (!node || node->kind == NODE_NUMBER || is_member_step(node))
		return;
	if (node->kind == NODE_TARGET)
		claim_for_script(compiler, node);
	if (node->kind == NODE_ASSIGN || node->kind == NODE_SAMPLE || node->kind == NODE_DEFINED)
		compile_error(compiler, node->place,
			      node->kind == NODE_DEFINED
				      ? "@defined cannot be watched; mark the point with '?'"
				      : "a condition changes nothing; to compare, write ==");
	if (term && node->kind != NODE_TARGET && node->kind != NODE_UNARY && node->kind != NODE_BINARY)
		compile_error(
			compiler, node->place,
			"a watched address can depend only on numbers and the program's variables; a handler "
			"can watch any address with watch_set()");
	if (node->kind == NODE_TARGET && target_is_text(node->target))
		compile_error(compiler, node->place, "this is text, which cannot be watched");
	if (node->kind == NODE_TARGET && !term)
		term = *pool_push(compiler, &watch->terms, node);
	survey(compiler, watch, node->a, term);
	survey(compiler, watch, node->b, term);
	survey(compiler, watch, node->c, term);
	vector_each(item, &node->list)
		survey(compiler, watch, *item, term);
}

void check_watch(struct checker *checker, struct watch *watch)
{
	struct compiler *compiler = checker->compiler;
	struct node *node = watch->condition ?: watch->variable;
	if (!node)
		return;
	if (node->kind == NODE_STRING)
		compile_error(compiler, node->place, "a condition has no quotes around it");
	survey(compiler, watch, node, NULL);
	if (!watch->terms.count)
		compile_error(
			compiler, node->place,
			"this condition has none of the program's variables, so nothing would change it; "
			"where a global of the script has the same name, write $NAME");
	if (watch->terms.count > WATCH_MOST_INPUTS)
		compile_error(compiler, node->place,
			      "a condition can have at most %d variables; split it between probes",
			      WATCH_MOST_INPUTS);
	check_typed(checker, node, TYPE_LONG);
}
