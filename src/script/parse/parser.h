// Shared by the files of the recursive-descent parser.
#pragma once

#include "script/parse/lexer.h"
#include "script/parse/parse.h"

struct parser {
	struct compiler *compiler;
	const struct token *token; // the next one
	enum origin origin;
	bool is_included; // reading a library that became part of the script
	bool is_in_watch; // where the program's variables need no `$`
	struct routine *routine;
	unsigned depth, loops;
};

static inline bool next_is(const struct parser *parser, enum token_kind kind)
{
	return parser->token->kind == kind;
}

// Stays at the end once there.
static inline const struct token *advance(struct parser *parser)
{
	return next_is(parser, TOKEN_END) ? parser->token : parser->token++;
}

static inline bool accept_token(struct parser *parser, enum token_kind kind)
{
	return next_is(parser, kind) && advance(parser);
}

_Noreturn void expected(struct parser *parser, const char *what);
const struct token *expect(struct parser *parser, enum token_kind kind);
const struct token *expect_name(struct parser *parser, const char *what);

// Bounds the parser's own recursion.
void descend(struct parser *parser);
struct node *node_new(struct parser *parser, enum node_kind kind, uint32_t place);
// To be called once a node has all its children. Bounds the recursion of the later passes.
struct node *node_finish(struct parser *parser, struct node *node);

struct node *parse_expression(struct parser *parser);
// A string, or a number with an optional sign.
struct node *parse_literal(struct parser *parser);
struct node *parse_variable(struct parser *parser, const char *what);
// A variable, an element or a slice.
struct node *parse_indexed(struct parser *parser, const char *what);
// Each of these returns nothing unless it is at such an operator.
struct node *parse_histogram(struct parser *parser);
bool parse_statistic_name(struct parser *parser, enum aggregate_operator *statistic);

struct node *parse_target_variable(struct parser *parser);
// @cast, @var, @defined and their kin; NULL unless it is at one.
struct node *parse_target_operator(struct parser *parser);
// The expression, with any `->` that follows it.
struct node *parse_steps_from(struct parser *parser, struct node *pointer);
struct node *take_pointee(struct parser *parser, const struct token *sign, struct node *operand);
struct node *take_address(struct parser *parser, const struct token *sign, struct node *operand);

// watch.c. Each takes the text between the parentheses of a point.
struct watch *parse_watched_condition(struct parser *parser, const char **text_ret);
struct node *parse_watched_variable(struct compiler *compiler, const struct node *literal);
// A variable of the program in either of those.
struct node *parse_watched_name(struct parser *parser);
uint32_t watch_name_number(struct compiler *compiler, const char *name);

struct node *parse_block(struct parser *parser);
// Adds a point to the script and to the parser's routine.
void parse_point(struct parser *parser);
// Whether Stylet itself has points that begin with this word.
bool starts_own_point(const char *word);
