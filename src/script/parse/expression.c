#include <string.h>

#include "script/parse/parser.h"
#include "script/tree/pattern.h"

static const char *const statistic_names[] = {
	[AGGREGATE_COUNT] = "@count", [AGGREGATE_SUM] = "@sum", [AGGREGATE_MIN] = "@min",
	[AGGREGATE_MAX] = "@max",     [AGGREGATE_AVG] = "@avg", [AGGREGATE_VARIANCE] = "@variance",
};

enum precedence {
	NOT_BINARY,
	BINDS_EITHER,
	BINDS_BOTH,
	BINDS_OR,
	BINDS_XOR,
	BINDS_AND,
	BINDS_IN,
	BINDS_COMPARISON,
	BINDS_SHIFT,
	BINDS_DOT,
	BINDS_SUM,
	BINDS_PRODUCT,
};

static enum precedence precedence_of(enum token_kind kind)
{
	static const enum precedence table[TOKEN_KINDS] = {
		[TOKEN_EITHER] = BINDS_EITHER,
		[TOKEN_BOTH] = BINDS_BOTH,
		[TOKEN_OR] = BINDS_OR,
		[TOKEN_XOR] = BINDS_XOR,
		[TOKEN_AND] = BINDS_AND,
		[TOKEN_IN] = BINDS_IN,
		[TOKEN_MATCHES] = BINDS_COMPARISON,
		[TOKEN_MISMATCHES] = BINDS_COMPARISON,
		[TOKEN_SHIFT_LEFT] = BINDS_SHIFT,
		[TOKEN_SHIFT_RIGHT] = BINDS_SHIFT,
		[TOKEN_DOT] = BINDS_DOT,
		[TOKEN_PLUS] = BINDS_SUM,
		[TOKEN_MINUS] = BINDS_SUM,
		[TOKEN_STAR] = BINDS_PRODUCT,
		[TOKEN_SLASH] = BINDS_PRODUCT,
		[TOKEN_PERCENT] = BINDS_PRODUCT,
	};
	return token_compares(kind) ? BINDS_COMPARISON : table[kind];
}

static struct node *combine(struct parser *parser, enum node_kind kind, const struct token *sign,
			    struct node *a, struct node *b)
{
	struct node *node = node_new(parser, kind, sign->place);
	node->op = sign->kind;
	node->a = a;
	node->b = b;
	return node_finish(parser, node);
}

static struct node *number_node(struct parser *parser, uint32_t place, int64_t number)
{
	struct node *node = node_new(parser, NODE_NUMBER, place);
	node->number = number;
	return node;
}

struct node *parse_literal(struct parser *parser)
{
	uint32_t place = parser->token->place;
	if (next_is(parser, TOKEN_STRING)) {
		struct node *node = node_new(parser, NODE_STRING, place);
		node->text = advance(parser)->text;
		return node;
	}
	bool negative = accept_token(parser, TOKEN_MINUS);
	if (!next_is(parser, TOKEN_NUMBER))
		expected(parser, negative ? "a number" : "a number or a string");
	uint64_t number = (uint64_t)advance(parser)->number;
	return number_node(parser, place, (int64_t)(negative ? -number : number));
}

struct node *parse_variable(struct parser *parser, const char *what)
{
	const struct token *token = expect_name(parser, what);
	struct node *node = node_new(parser, NODE_VARIABLE, token->place);
	node->name = token->name;
	return node;
}

// After the opening bracket.
static struct nodes parse_keys(struct parser *parser)
{
	struct nodes keys = { 0 };
	do {
		struct node *key = next_is(parser, TOKEN_STAR)
					   ? node_new(parser, NODE_WILDCARD, advance(parser)->place)
					   : parse_expression(parser);
		pool_push(parser->compiler, &keys, key);
	} while (accept_token(parser, TOKEN_COMMA));
	expect(parser, TOKEN_CLOSE_BRACKET);
	return keys;
}

struct node *parse_indexed(struct parser *parser, const char *what)
{
	struct node *node = parse_variable(parser, what);
	if (accept_token(parser, TOKEN_OPEN_BRACKET)) {
		node->kind = NODE_ELEMENT;
		node->list = parse_keys(parser);
	}
	return node_finish(parser, node);
}

static struct node *parse_call(struct parser *parser)
{
	struct node *call = parse_variable(parser, "a function");
	call->kind = NODE_CALL;
	expect(parser, TOKEN_OPEN_PAREN);
	while (!accept_token(parser, TOKEN_CLOSE_PAREN)) {
		if (call->list.count && !accept_token(parser, TOKEN_COMMA))
			expected(parser, "',' or ')'");
		pool_push(parser->compiler, &call->list, parse_expression(parser));
	}
	return node_finish(parser, call);
}

// The parenthesis after an operator on aggregates: the aggregate, and then some numbers.
static struct node *parse_operands(struct parser *parser, struct node *node, size_t fewest, size_t most)
{
	expect(parser, TOKEN_OPEN_PAREN);
	node->a = parse_indexed(parser, "an aggregate");
	while (node->list.count < fewest || (node->list.count < most && next_is(parser, TOKEN_COMMA))) {
		expect(parser, TOKEN_COMMA);
		if (!next_is(parser, TOKEN_NUMBER) && !next_is(parser, TOKEN_MINUS))
			expected(parser, "a literal number");
		pool_push(parser->compiler, &node->list, parse_literal(parser));
	}
	expect(parser, TOKEN_CLOSE_PAREN);
	return node_finish(parser, node);
}

static bool at_operator(const struct parser *parser, const char *name)
{
	return next_is(parser, TOKEN_AT_NAME) && strcmp(parser->token->name->text, name) == 0;
}

struct node *parse_histogram(struct parser *parser)
{
	if (!at_operator(parser, "@hist_log") && !at_operator(parser, "@hist_linear"))
		return NULL;
	size_t numbers = at_operator(parser, "@hist_log") ? 0 : 3;
	return parse_operands(parser, node_new(parser, NODE_HISTOGRAM, advance(parser)->place), numbers,
			      numbers);
}

bool parse_statistic_name(struct parser *parser, enum aggregate_operator *statistic)
{
	for (size_t i = 0; i < COUNT(statistic_names); i++) {
		if (at_operator(parser, statistic_names[i])) {
			*statistic = (enum aggregate_operator)i;
			advance(parser);
			return true;
		}
	}
	return false;
}

static _Noreturn void refuse_operator(struct parser *parser)
{
	static const char *const unsupported[] = { "@const",     "@perf",      "@kderef",    "@uderef",
						   "@kregister", "@uregister", "@probewrite" };
	static const char *const others[] = { "@entry", "@hist_log", "@hist_linear",   "@cast",
					      "@var",   "@defined",  "@choose_defined" };
	struct compiler *compiler = parser->compiler;
	const struct token *token = parser->token;
	const char *name = token->name->text;
	for (size_t i = 0; i < COUNT(unsupported); i++)
		if (at_operator(parser, unsupported[i]))
			compile_error(compiler, token->place, "%s is not supported", name);
	struct suggestion suggestion = { .wanted = name };
	for (size_t i = 0; i < COUNT(statistic_names); i++)
		suggestion_offer(&suggestion, statistic_names[i]);
	for (size_t i = 0; i < COUNT(others); i++)
		suggestion_offer(&suggestion, others[i]);
	compile_error(compiler, token->place, "unknown operator '%s'%s", name,
		      did_you_mean(compiler, &suggestion));
}

static struct node *parse_enclosed(struct parser *parser, enum token_kind open, enum token_kind close)
{
	expect(parser, open);
	struct node *inner = parse_expression(parser);
	expect(parser, close);
	return inner;
}

static struct node *parse_at_operator(struct parser *parser)
{
	const struct token *token = parser->token;
	enum aggregate_operator statistic;
	if (parse_statistic_name(parser, &statistic)) {
		struct node *node = node_new(parser, NODE_STATISTIC, token->place);
		node->number = statistic;
		return parse_operands(parser, node, 0, statistic == AGGREGATE_VARIANCE);
	}
	struct node *histogram = parse_histogram(parser);
	if (histogram && next_is(parser, TOKEN_OPEN_BRACKET))
		return combine(parser, NODE_BUCKET, token, histogram,
			       parse_enclosed(parser, TOKEN_OPEN_BRACKET, TOKEN_CLOSE_BRACKET));
	if (histogram)
		return histogram;
	struct node *target = parse_target_operator(parser);
	if (target)
		return target;
	if (!at_operator(parser, "@entry"))
		refuse_operator(parser);
	advance(parser);
	return combine(parser, NODE_ENTRY, token, parse_enclosed(parser, TOKEN_OPEN_PAREN, TOKEN_CLOSE_PAREN),
		       NULL);
}

static struct node *parse_member(struct parser *parser, struct nodes keys)
{
	expect(parser, TOKEN_IN);
	struct node *node = parse_variable(parser, "an array");
	node->kind = NODE_MEMBER;
	node->list = keys;
	return node_finish(parser, node);
}

static struct node *parse_primary(struct parser *parser)
{
	struct node *watched = parser->is_in_watch ? parse_watched_name(parser) : NULL;
	if (watched)
		return watched;
	switch (parser->token->kind) {
	case TOKEN_NUMBER:
	case TOKEN_STRING:
		return parse_literal(parser);
	case TOKEN_NAME:
		return parser->token[1].kind == TOKEN_OPEN_PAREN ? parse_call(parser)
								 : parse_indexed(parser, "a variable");
	case TOKEN_AT_NAME:
		return parse_at_operator(parser);
	case TOKEN_DOLLAR_NAME:
		return parse_target_variable(parser);
	case TOKEN_OPEN_PAREN:
		return parse_enclosed(parser, TOKEN_OPEN_PAREN, TOKEN_CLOSE_PAREN);
	case TOKEN_OPEN_BRACKET:
		advance(parser);
		return parse_member(parser, parse_keys(parser));
	default:
		expected(parser, "an expression");
	}
}

static struct node *step_by_one(struct parser *parser, const struct token *sign, struct node *operand)
{
	struct node *node = combine(parser, NODE_ASSIGN, sign, operand, number_node(parser, sign->place, 1));
	node->op = sign->kind == TOKEN_INCREMENT ? TOKEN_PLUS : TOKEN_MINUS;
	return node;
}

static struct node *parse_postfix(struct parser *parser)
{
	struct node *node = parse_steps_from(parser, parse_primary(parser));
	if (next_is(parser, TOKEN_INCREMENT) || next_is(parser, TOKEN_DECREMENT)) {
		node = step_by_one(parser, advance(parser), node);
		node->is_postfix = true;
	}
	return node;
}

static struct node *parse_unary(struct parser *parser)
{
	enum token_kind kind = parser->token->kind;
	if (kind == TOKEN_INCREMENT || kind == TOKEN_DECREMENT) {
		const struct token *sign = advance(parser);
		return step_by_one(parser, sign, parse_steps_from(parser, parse_primary(parser)));
	}
	if (kind == TOKEN_AND) {
		const struct token *sign = advance(parser);
		return take_address(parser, sign, parse_steps_from(parser, parse_primary(parser)));
	}
	if (kind != TOKEN_PLUS && kind != TOKEN_MINUS && kind != TOKEN_NOT && kind != TOKEN_COMPLEMENT)
		return parse_postfix(parser);
	const struct token *sign = advance(parser);
	descend(parser);
	struct node *operand = parse_unary(parser);
	parser->depth--;
	return combine(parser, NODE_UNARY, sign, operand, NULL);
}

// A call of the built-in function named "=~".
static struct node *parse_match(struct parser *parser, struct node *text)
{
	struct compiler *compiler = parser->compiler;
	const struct token *sign = advance(parser);
	if (!next_is(parser, TOKEN_STRING))
		expected(parser, "a regular expression, as a literal string");
	struct node *call = node_new(parser, NODE_CALL, sign->place), *pattern = parse_literal(parser);
	compiler->regex = compiler->regex ?: pool_allocate(compiler, REGEX_MOST_BYTES);
	const char *complaint = pattern_compile(compiler->regex, pattern->text);
	if (complaint)
		compile_error(compiler, pattern->place, "bad regular expression: %s", complaint);
	call->name = intern(compiler, "=~", 2);
	pool_push(compiler, &call->list, text);
	pool_push(compiler, &call->list, pattern);
	node_finish(parser, call);
	if (sign->kind == TOKEN_MATCHES)
		return call;
	return combine(parser, NODE_UNARY, &(struct token){ .kind = TOKEN_NOT, .place = sign->place }, call,
		       NULL);
}

// An expression whose operators all bind tighter than `floor`.
static struct node *parse_binary(struct parser *parser, enum precedence floor)
{
	struct node *left = parse_unary(parser);
	for (enum precedence level; (level = precedence_of(parser->token->kind)) > floor;) {
		if (next_is(parser, TOKEN_MATCHES) || next_is(parser, TOKEN_MISMATCHES)) {
			left = parse_match(parser, left);
			continue;
		}
		if (level == BINDS_IN) {
			struct nodes keys = { 0 };
			pool_push(parser->compiler, &keys, left);
			left = parse_member(parser, keys);
			continue;
		}
		const struct token *sign = advance(parser);
		descend(parser);
		left = combine(parser, NODE_BINARY, sign, left, parse_binary(parser, level));
		parser->depth--;
	}
	return left;
}

struct node *parse_expression(struct parser *parser)
{
	descend(parser);
	struct node *node = parse_binary(parser, NOT_BINARY);
	const struct token *sign = parser->token;
	if (accept_token(parser, TOKEN_QUESTION)) {
		node = combine(parser, NODE_CHOICE, sign, node, parse_expression(parser));
		expect(parser, TOKEN_COLON);
		node->c = parse_expression(parser);
		node_finish(parser, node);
	} else if (accept_token(parser, TOKEN_SAMPLE)) {
		node = combine(parser, NODE_SAMPLE, sign, node, parse_expression(parser));
	} else if (sign->kind >= TOKEN_PLUS_ASSIGN && sign->kind <= TOKEN_ASSIGN) {
		advance(parser);
		node = combine(parser, NODE_ASSIGN, sign, node, parse_expression(parser));
		if (node->op != TOKEN_ASSIGN)
			node->op -= TOKEN_PLUS_ASSIGN - TOKEN_PLUS;
	}
	parser->depth--;
	return node;
}
