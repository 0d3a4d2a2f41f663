#include "script/parse/parser.h"

#include <sys/param.h>

void expected(struct parser *parser, const char *what)
{
	const struct token *found = parser->token;
	if (found->kind == TOKEN_EMBEDDED_C)
		compile_error(parser->compiler, found->place,
			      "embedded C is not supported; write it in the script language");
	compile_error(parser->compiler, found->place, "expected %s, found %s", what,
		      token_describe(parser->compiler, found));
}

const struct token *expect(struct parser *parser, enum token_kind kind)
{
	if (!next_is(parser, kind))
		expected(parser, pool_format(parser->compiler, "'%s'", token_spelling(kind)));
	return advance(parser);
}

const struct token *expect_name(struct parser *parser, const char *what)
{
	if (!next_is(parser, TOKEN_NAME))
		expected(parser, what);
	return advance(parser);
}

static _Noreturn void too_deep(struct parser *parser, uint32_t place)
{
	compile_error(
		parser->compiler, place,
		"statements and operators are nested more than %d deep; split this into several statements",
		MOST_DEPTH);
}

void descend(struct parser *parser)
{
	if (++parser->depth > MOST_DEPTH)
		too_deep(parser, parser->token->place);
}

struct node *node_new(struct parser *parser, enum node_kind kind, uint32_t place)
{
	return pool_new(parser->compiler, struct node, .kind = kind, .place = place,
			.assigns = kind == NODE_ASSIGN);
}

static void adopt(struct node *parent, const struct node *child)
{
	if (!child)
		return;
	parent->depth = MAX(parent->depth, child->depth + 1);
	parent->assigns |= child->assigns;
}

struct node *node_finish(struct parser *parser, struct node *node)
{
	adopt(node, node->a);
	adopt(node, node->b);
	adopt(node, node->c);
	if (node->walk)
		adopt(node, node->walk->limit);
	vector_each(item, &node->list)
		adopt(node, *item);
	if (node->depth > MOST_DEPTH)
		too_deep(parser, node->place);
	return node;
}
