// Of the functions that have one name and number of parameters, calls reach only the first. The others get
// names that no script can write, and `next` becomes a call of the one that follows.
#include "script/parse/outline.h"

static struct name *hidden_name(struct compiler *compiler, const struct name *like)
{
	return pool_new(compiler, struct name, .text = like->text, .length = like->length);
}

static struct node *variable_node(struct parser *parser, struct name *name, uint32_t place)
{
	struct node *node = node_new(parser, NODE_VARIABLE, place);
	node->name = name;
	return node;
}

// The next overload gets the arguments as they were passed, so the body starts by copying them.
static struct name **keep_arguments(struct parser *parser, struct routine *function)
{
	struct compiler *compiler = parser->compiler;
	struct name **copies =
		pool_allocate(compiler, (function->parameter_count + 1) * sizeof(struct name *));
	struct node *body = node_new(parser, NODE_BLOCK, function->body->place);
	for (size_t i = 0; i < function->parameter_count; i++) {
		const struct variable *parameter = function->locals.items[i];
		struct node *copy = node_new(parser, NODE_ASSIGN, parameter->place);
		copies[i] = hidden_name(compiler, parameter->name);
		copy->op = TOKEN_ASSIGN;
		copy->a = variable_node(parser, copies[i], parameter->place);
		copy->b = variable_node(parser, parameter->name, parameter->place);
		pool_push(compiler, &body->list, node_finish(parser, copy));
	}
	pool_push(compiler, &body->list, function->body);
	function->body = node_finish(parser, body);
	return copies;
}

static void pass_on(struct compiler *compiler, struct routine *function, struct routine *following)
{
	struct parser parser = { .compiler = compiler };
	struct name **arguments = following ? keep_arguments(&parser, function) : NULL;
	bool passes_result = following && following->result.kind != TYPE_VOID;
	if (passes_result && function->result.kind == TYPE_VOID)
		function->result.kind = TYPE_UNKNOWN;
	vector_each(item, &function->nexts) {
		struct node *next = *item, *call = node_new(&parser, NODE_CALL, next->place);
		call->name = following ? following->name : intern(compiler, "error", 5);
		for (size_t i = 0; following && i < function->parameter_count; i++)
			pool_push(compiler, &call->list, variable_node(&parser, arguments[i], next->place));
		if (!following) {
			struct node *message = node_new(&parser, NODE_STRING, next->place);
			message->text =
				pool_format(compiler, "no overload of %s() is left", function->name->text);
			pool_push(compiler, &call->list, message);
		}
		function->returns++;
		next->kind = passes_result ? NODE_RETURN : NODE_BLOCK;
		next->a = passes_result ? call : NULL;
		if (passes_result)
			continue;
		pool_push(compiler, &next->list, call);
		pool_push(compiler, &next->list, node_new(&parser, NODE_NEXT, next->place));
	}
}

static int compare_overloads(const void *left, const void *right)
{
	const struct routine *a = *(struct routine *const *)left, *b = *(struct routine *const *)right;
	if (a->parameter_count != b->parameter_count)
		return a->parameter_count < b->parameter_count ? -1 : 1;
	if (a->priority != b->priority)
		return a->priority < b->priority ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

static void chain(struct compiler *compiler, struct name *name)
{
	VECTOR(struct routine *) all = { 0 };
	for (struct routine *function = name->overloads[FROM_SCRIPT]; function;
	     function = function->next_overload)
		pool_push(compiler, &all, function);
	vector_sort(&all, compare_overloads);
	name->overloads[FROM_SCRIPT] = NULL;
	struct routine *following = NULL;
	for (size_t i = all.count; i-- > 0;) {
		struct routine *function = all.items[i];
		if (following && !function->nexts.count && following->priority == function->priority)
			compile_error(compiler, following->place,
				      "function '%s' with this number of parameters is already defined at %s",
				      name->text, position_text(compiler, function->place));
		if (function->nexts.count)
			pass_on(compiler, function, following);
		bool is_first = i == 0 || all.items[i - 1]->parameter_count != function->parameter_count;
		if (!is_first)
			function->name = hidden_name(compiler, name);
		function->next_overload = function->name->overloads[FROM_SCRIPT];
		function->name->overloads[FROM_SCRIPT] = function;
		function->is_chained = true;
		following = is_first ? NULL : function;
	}
}

void chain_overloads(struct compiler *compiler)
{
	vector_each(function, &compiler->functions)
		if ((*function)->origin == FROM_SCRIPT && !(*function)->is_chained)
			chain(compiler, (*function)->name);
}
