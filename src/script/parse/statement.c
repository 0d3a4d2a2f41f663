#include "script/parse/parser.h"

static struct node *parse_statement(struct parser *parser);

struct node *parse_block(struct parser *parser)
{
	struct node *block = node_new(parser, NODE_BLOCK, expect(parser, TOKEN_OPEN_BRACE)->place);
	while (!accept_token(parser, TOKEN_CLOSE_BRACE)) {
		if (next_is(parser, TOKEN_END) || next_is(parser, TOKEN_PROBE) ||
		    next_is(parser, TOKEN_FUNCTION))
			expected(parser, pool_format(parser->compiler, "'}' to close the '{' at %s",
						     position_text(parser->compiler, block->place)));
		pool_push(parser->compiler, &block->list, parse_statement(parser));
	}
	return node_finish(parser, block);
}

static struct node *parse_condition(struct parser *parser)
{
	expect(parser, TOKEN_OPEN_PAREN);
	struct node *condition = parse_expression(parser);
	expect(parser, TOKEN_CLOSE_PAREN);
	return condition;
}

static struct node *parse_loop_body(struct parser *parser)
{
	parser->loops++;
	struct node *body = parse_statement(parser);
	parser->loops--;
	return body;
}

static struct node *parse_if(struct parser *parser)
{
	struct node *node = node_new(parser, NODE_IF, advance(parser)->place);
	node->a = parse_condition(parser);
	node->b = parse_statement(parser);
	if (accept_token(parser, TOKEN_ELSE))
		node->c = parse_statement(parser);
	return node;
}

static struct node *parse_while(struct parser *parser)
{
	struct node *node = node_new(parser, NODE_LOOP, advance(parser)->place);
	node->a = parse_condition(parser);
	node->b = parse_loop_body(parser);
	return node;
}

static struct node *parse_clause(struct parser *parser, enum token_kind closer)
{
	struct node *clause = next_is(parser, closer) ? NULL : parse_expression(parser);
	expect(parser, closer);
	return clause;
}

// Becomes a block of the first clause and a loop.
static struct node *parse_for(struct parser *parser)
{
	struct node *loop = node_new(parser, NODE_LOOP, advance(parser)->place);
	struct node *block = node_new(parser, NODE_BLOCK, loop->place);
	expect(parser, TOKEN_OPEN_PAREN);
	struct node *first = parse_clause(parser, TOKEN_SEMICOLON);
	if (first)
		pool_push(parser->compiler, &block->list, first);
	loop->a = parse_clause(parser, TOKEN_SEMICOLON);
	loop->c = parse_clause(parser, TOKEN_CLOSE_PAREN);
	loop->b = parse_loop_body(parser);
	pool_push(parser->compiler, &block->list, node_finish(parser, loop));
	return block;
}

static bool parse_sort_mark(struct parser *parser, struct walk *walk, int sort)
{
	if (!next_is(parser, TOKEN_PLUS) && !next_is(parser, TOKEN_MINUS))
		return false;
	if (walk->sort != UNSORTED)
		compile_error(parser->compiler, parser->token->place,
			      "a foreach can have only one sort mark");
	walk->sort = sort;
	walk->descending = advance(parser)->kind == TOKEN_MINUS;
	return true;
}

static void parse_walk_variables(struct parser *parser, struct walk *walk)
{
	if (next_is(parser, TOKEN_NAME) && parser->token[1].kind == TOKEN_ASSIGN) {
		walk->value = parse_variable(parser, "a variable");
		advance(parser);
	}
	bool bracketed = accept_token(parser, TOKEN_OPEN_BRACKET);
	do {
		pool_push(parser->compiler, &walk->keys, parse_variable(parser, "a variable for the key"));
		parse_sort_mark(parser, walk, (int)walk->keys.count - 1);
	} while (bracketed && accept_token(parser, TOKEN_COMMA));
	if (bracketed)
		expect(parser, TOKEN_CLOSE_BRACKET);
}

static struct node *parse_foreach(struct parser *parser)
{
	struct node *node = node_new(parser, NODE_FOREACH, advance(parser)->place);
	struct walk *walk = node->walk = pool_new(parser->compiler, struct walk, .sort = UNSORTED);
	expect(parser, TOKEN_OPEN_PAREN);
	parse_walk_variables(parser, walk);
	expect(parser, TOKEN_IN);
	node->a = parse_histogram(parser) ?: parse_indexed(parser, "an array");
	uint32_t place = parser->token->place;
	if (parse_statistic_name(parser, &walk->statistic))
		walk->statistic_place = place;
	if (!parse_sort_mark(parser, walk, BY_VALUE) && walk->statistic_place)
		expected(parser, "'+' or '-'");
	if (accept_token(parser, TOKEN_LIMIT))
		walk->limit = parse_expression(parser);
	expect(parser, TOKEN_CLOSE_PAREN);
	node->b = parse_loop_body(parser);
	return node;
}

static struct node *parse_try(struct parser *parser)
{
	struct node *node = node_new(parser, NODE_TRY, advance(parser)->place);
	node->a = parse_block(parser);
	expect(parser, TOKEN_CATCH);
	if (accept_token(parser, TOKEN_OPEN_PAREN)) {
		if (!next_is(parser, TOKEN_CLOSE_PAREN))
			node->c = parse_variable(parser, "a variable for the message");
		expect(parser, TOKEN_CLOSE_PAREN);
	}
	node->b = parse_block(parser);
	return node;
}

static struct node *parse_return(struct parser *parser)
{
	struct node *node = node_new(parser, NODE_RETURN, advance(parser)->place);
	struct routine *function = parser->routine;
	if (!function->name)
		compile_error(parser->compiler, node->place,
			      "'return' is for functions; leave a probe with 'next'");
	function->returns++;
	if (next_is(parser, TOKEN_SEMICOLON) || next_is(parser, TOKEN_CLOSE_BRACE))
		return node;
	node->a = parse_expression(parser);
	if (function->result.kind == TYPE_VOID)
		function->result.kind = TYPE_UNKNOWN;
	return node;
}

static struct node *parse_simple_statement(struct parser *parser)
{
	const struct token *token = parser->token;
	switch (token->kind) {
	case TOKEN_RETURN:
		return parse_return(parser);
	case TOKEN_DELETE: {
		struct node *node = node_new(parser, NODE_DELETE, advance(parser)->place);
		node->a = parse_indexed(parser, "a variable");
		return node;
	}
	case TOKEN_BREAK:
	case TOKEN_CONTINUE:
		if (!parser->loops)
			compile_error(parser->compiler, token->place, "'%s' is outside any loop",
				      token->name->text);
		return node_new(parser, token->kind == TOKEN_BREAK ? NODE_BREAK : NODE_CONTINUE,
				advance(parser)->place);
	case TOKEN_NEXT: {
		struct node *node = node_new(parser, NODE_NEXT, advance(parser)->place);
		if (parser->routine->name)
			pool_push(parser->compiler, &parser->routine->nexts, node);
		return node;
	}
	case TOKEN_GLOBAL:
		compile_error(parser->compiler, token->place,
			      "globals are declared outside probes and functions");
	default:
		return parse_expression(parser);
	}
}

static struct node *parse_any_statement(struct parser *parser)
{
	switch (parser->token->kind) {
	case TOKEN_SEMICOLON:
		return node_new(parser, NODE_BLOCK, parser->token->place);
	case TOKEN_OPEN_BRACE:
		return parse_block(parser);
	case TOKEN_IF:
		return parse_if(parser);
	case TOKEN_WHILE:
		return parse_while(parser);
	case TOKEN_FOR:
		return parse_for(parser);
	case TOKEN_FOREACH:
		return parse_foreach(parser);
	case TOKEN_TRY:
		return parse_try(parser);
	default:
		return parse_simple_statement(parser);
	}
}

static struct node *parse_statement(struct parser *parser)
{
	descend(parser);
	struct node *node = node_finish(parser, parse_any_statement(parser));
	accept_token(parser, TOKEN_SEMICOLON);
	parser->depth--;
	return node;
}
