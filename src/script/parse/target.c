// Expressions that name the probed program's data: $variables, @var, @cast and what may follow them.
#include <string.h>

#include "script/parse/parser.h"

static struct node *target_new(struct parser *parser, uint32_t place, enum target_root root, const char *name)
{
	struct node *node = node_new(parser, NODE_TARGET, place);
	node->target = pool_new(parser->compiler, struct target, .root = root, .name = name);
	return node;
}

// Takes the dollar signs off the end of a name.
static const char *take_pretty_sign(struct parser *parser, struct target *target, const struct token *token,
				    const char *name)
{
	size_t length = strlen(name), signs = 0;
	while (signs < length && name[length - signs - 1] == '$')
		signs++;
	if (signs > PRETTY_DEEP)
		compile_error(parser->compiler, token->place, "a value is followed by $ or $$, and no more");
	target->pretty = (enum pretty)signs;
	return pool_format(parser->compiler, "%.*s", (int)(length - signs), name);
}

static bool at_pretty_sign(const struct parser *parser)
{
	return next_is(parser, TOKEN_DOLLAR_NAME) &&
	       strspn(parser->token->name->text, "$") == parser->token->name->length;
}

static struct node *parse_member_step(struct parser *parser, struct target *target)
{
	enum token_kind kind = parser->token->kind;
	if (kind != TOKEN_NAME && (kind < FIRST_KEYWORD || kind >= FIRST_OPERATOR))
		expected(parser, "a member's name");
	const struct token *token = advance(parser);
	struct node *step = node_new(parser, NODE_STRING, token->place);
	step->op = TOKEN_ARROW;
	step->text = take_pretty_sign(parser, target, token, token->name->text);
	return step;
}

static struct node *parse_steps(struct parser *parser, struct node *node)
{
	struct target *target = node->target;
	while (!target->pretty) {
		// A number cannot be joined to a string, so here a dot can only mean what it does in C.
		if (accept_token(parser, TOKEN_ARROW) || accept_token(parser, TOKEN_DOT)) {
			pool_push(parser->compiler, &node->list, parse_member_step(parser, target));
		} else if (accept_token(parser, TOKEN_OPEN_BRACKET)) {
			pool_push(parser->compiler, &node->list, parse_expression(parser));
			expect(parser, TOKEN_CLOSE_BRACKET);
		} else if (at_pretty_sign(parser)) {
			const struct token *token = advance(parser);
			take_pretty_sign(parser, target, token, token->name->text);
		} else {
			break;
		}
	}
	return node_finish(parser, node);
}

struct node *parse_target_variable(struct parser *parser)
{
	static const char *const summaries[] = {
		[ROOT_PARAMETERS] = "$parms", [ROOT_LOCALS] = "$locals", [ROOT_VARIABLES] = "$vars",
		[ROOT_RESULT] = "$return",    [ROOT_NAME] = "$name",     [ROOT_PROVIDER] = "$provider",
	};
	const struct token *token = advance(parser);
	struct node *node = target_new(parser, token->place, ROOT_VARIABLE, NULL);
	struct target *target = node->target;
	target->is_bare = token->kind != TOKEN_DOLLAR_NAME;
	target->name = take_pretty_sign(parser, target, token, token->name->text + !target->is_bare);
	while (parser->is_in_watch && next_is(parser, TOKEN_COLON) && parser->token[1].kind == TOKEN_COLON &&
	       parser->token[2].kind == TOKEN_NAME) {
		target->name =
			pool_format(parser->compiler, "%s::%s", target->name, parser->token[2].name->text);
		parser->token += 3;
	}
	if (!*target->name)
		compile_error(parser->compiler, token->place, "expected a variable's name after '$'");
	if (*target->name != '$')
		return parse_steps(parser, node);
	for (enum target_root root = ROOT_PARAMETERS; root < COUNT(summaries); root++) {
		if (strcmp(target->name, summaries[root]) == 0) {
			target->root = root;
			return node;
		}
	}
	compile_error(parser->compiler, token->place,
		      "unknown variable '$%s'; there are $$parms, $$locals, $$vars, $$return, $$name and "
		      "$$provider",
		      target->name);
}

struct node *parse_steps_from(struct parser *parser, struct node *pointer)
{
	bool may_index = pointer->kind == NODE_ENTRY;
	if (!next_is(parser, TOKEN_ARROW) &&
	    !(may_index && (next_is(parser, TOKEN_OPEN_BRACKET) || at_pretty_sign(parser))))
		return pointer;
	struct node *node = target_new(parser, parser->token->place, ROOT_EXPRESSION, NULL);
	node->a = pointer;
	return parse_steps(parser, node);
}

struct node *take_address(struct parser *parser, const struct token *sign, struct node *operand)
{
	if (operand->kind != NODE_TARGET || target_is_text(operand->target) || operand->target->takes_address)
		compile_error(parser->compiler, sign->place,
			      "'&' gives the address of the program's data, as in &$p->member");
	operand->target->takes_address = true;
	return operand;
}

static const char *parse_text(struct parser *parser, const char *what)
{
	if (!next_is(parser, TOKEN_STRING))
		expected(parser, what);
	return advance(parser)->text;
}

static struct node *number_at(struct parser *parser, uint32_t place, int64_t number)
{
	struct node *node = node_new(parser, NODE_NUMBER, place);
	node->number = number;
	return node;
}

struct node *take_pointee(struct parser *parser, const struct token *sign, struct node *operand)
{
	if (operand->kind != NODE_TARGET || target_is_text(operand->target))
		compile_error(parser->compiler, sign->place, "'*' goes before one of the program's pointers");
	pool_push(parser->compiler, &operand->list, number_at(parser, sign->place, 0));
	return node_finish(parser, operand);
}

// In `arguments`, p is a pointer, v a variable, t a type, m a module, M one that may be left out, and f a
// member.
static struct node *parse_arguments(struct parser *parser, const char *arguments)
{
	struct node *node = target_new(parser, advance(parser)->place, ROOT_CAST, NULL);
	struct target *target = node->target;
	expect(parser, TOKEN_OPEN_PAREN);
	for (const char *letter = arguments; *letter; letter++) {
		if (*letter == 'M' && next_is(parser, TOKEN_CLOSE_PAREN))
			break;
		if (letter > arguments)
			expect(parser, TOKEN_COMMA);
		if (*letter == 'p')
			node->a = parse_expression(parser);
		else if (*letter == 'f')
			do
				pool_push(parser->compiler, &node->list, parse_member_step(parser, target));
			while (accept_token(parser, TOKEN_ARROW));
		else if (*letter == 'm' || *letter == 'M')
			target->module = parse_text(parser, "a module in quotes");
		else
			target->name =
				parse_text(parser, *letter == 't' ? "a type in quotes" : "a name in quotes");
	}
	expect(parser, TOKEN_CLOSE_PAREN);
	if (target->module && (strcmp(target->module, "kernel") == 0 || strchr(target->module, '<')))
		compile_error(
			parser->compiler, node->place,
			"types from the kernel or from header files are not supported; name a program or "
			"a library that has debug information");
	return node;
}

// A size or an offset is an address in a value that lies at 0.
static struct node *parse_measure(struct parser *parser, const char *arguments)
{
	struct node *node = parse_arguments(parser, arguments), *member = node->a;
	node->target->takes_address = true;
	node->a = number_at(parser, node->place, 0);
	if (!node->list.count)
		pool_push(parser->compiler, &node->list, number_at(parser, node->place, 1));
	node_finish(parser, node);
	if (!member)
		return node;
	struct node *container = node_new(parser, NODE_BINARY, node->place);
	container->op = TOKEN_MINUS;
	container->a = member;
	container->b = node;
	return node_finish(parser, container);
}

static struct node *parse_defined(struct parser *parser, bool chooses)
{
	struct node *node = node_new(parser, NODE_DEFINED, advance(parser)->place);
	expect(parser, TOKEN_OPEN_PAREN);
	node->a = parse_expression(parser);
	if (chooses) {
		expect(parser, TOKEN_COMMA);
		node->b = parse_expression(parser);
	}
	expect(parser, TOKEN_CLOSE_PAREN);
	return node_finish(parser, node);
}

struct node *parse_target_operator(struct parser *parser)
{
	static const struct {
		const char *name, *arguments;
	} measures[] = {
		{ "@cast_sizeof", "t" },    { "@cast_module_sizeof", "mt" },
		{ "@offsetof", "tf" },      { "@module_offsetof", "tmf" },
		{ "@container_of", "ptf" }, { "@module_container_of", "ptmf" },
	};
	const char *name = parser->token->name->text;
	if (strcmp(name, "@cast") == 0)
		return parse_steps(parser, parse_arguments(parser, "ptM"));
	if (strcmp(name, "@var") == 0) {
		struct node *node = parse_arguments(parser, "vM");
		node->target->root = ROOT_GLOBAL;
		return parse_steps(parser, node);
	}
	if (strcmp(name, "@defined") == 0 || strcmp(name, "@choose_defined") == 0)
		return parse_defined(parser, name[1] == 'c');
	for (size_t i = 0; i < COUNT(measures); i++)
		if (strcmp(name, measures[i].name) == 0)
			return parse_measure(parser, measures[i].arguments);
	return NULL;
}
