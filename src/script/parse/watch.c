// What stands between the parentheses of a watch point. There the program's variables need no `$`.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "script/parse/parser.h"

enum { MOST_SPELT = 1000 };

static bool is_spaced(const struct token *token, const struct token *first)
{
	enum token_kind kind = token->kind, before = token > first ? token[-1].kind : TOKEN_OPEN_PAREN;
	bool follows_value =
		before < FIRST_OPERATOR || before == TOKEN_CLOSE_PAREN || before == TOKEN_CLOSE_BRACKET;
	return follows_value && kind != TOKEN_DOT &&
	       ((kind >= FIRST_OPERATOR && kind <= TOKEN_EITHER) || kind == TOKEN_IN ||
		kind == TOKEN_QUESTION);
}

static const char *spell(struct compiler *compiler, const struct token *first, const struct token *end)
{
	const char *text = "";
	for (const struct token *at = first; at < end; at++) {
		const char *space = is_spaced(at, first) ? " " : "";
		if (strlen(text) > MOST_SPELT)
			return pool_format(compiler, "%s...", text);
		if (at->kind == TOKEN_NUMBER)
			text = pool_format(compiler, "%s%" PRId64, text, at->number);
		else if (at->kind == TOKEN_STRING)
			text = pool_format(compiler, "%s\"%s\"", text, at->text);
		else
			text = pool_format(compiler, "%s%s%s%s", text, space,
					   at->kind < FIRST_OPERATOR ? at->name->text
								     : token_spelling(at->kind),
					   at->kind == TOKEN_COMMA ? " " : space);
	}
	return text;
}

// The constants that debug information leaves out. NULL if the next token is none of them.
static struct node *parse_known_constant(struct parser *parser)
{
	static const char *const names[] = { "true", "false", "NULL", "nullptr" };
	for (size_t i = 0; next_is(parser, TOKEN_NAME) && i < COUNT(names); i++) {
		if (strcmp(parser->token->name->text, names[i]) != 0)
			continue;
		struct node *node = node_new(parser, NODE_NUMBER, advance(parser)->place);
		node->number = i == 0;
		return node;
	}
	return NULL;
}

struct node *parse_watched_name(struct parser *parser)
{
	const struct token *first = parser->token;
	struct node *node = parse_known_constant(parser);
	if (node)
		return node;
	size_t stars = 0;
	while (accept_token(parser, TOKEN_STAR))
		stars++;
	enum token_kind kind = parser->token->kind;
	// A program may well have a `limit` or a `next`.
	bool is_word = kind == TOKEN_NAME || (kind >= FIRST_KEYWORD && kind < FIRST_OPERATOR);
	if (kind == TOKEN_DOLLAR_NAME || (is_word && parser->token[1].kind != TOKEN_OPEN_PAREN))
		node = parse_target_variable(parser);
	else if (kind == TOKEN_AT_NAME)
		node = parse_target_operator(parser);
	if (stars && !node)
		expected(parser, "one of the program's pointers");
	while (stars--)
		node = take_pointee(parser, first, node);
	if (node && node->kind == NODE_TARGET)
		node->target->text =
			spell(parser->compiler, first, parser->token) + (first->kind == TOKEN_DOLLAR_NAME);
	return node;
}

struct watch *parse_watched_condition(struct parser *parser, const char **text_ret)
{
	const struct token *first = parser->token;
	parser->is_in_watch = true;
	struct node *condition = parse_expression(parser);
	parser->is_in_watch = false;
	*text_ret = spell(parser->compiler, first, parser->token);
	return pool_new(parser->compiler, struct watch, .condition = condition);
}

// The name may be any symbol, such as `ns::count` or `count.0`, so only the steps behind it are tokens.
static size_t name_length(const char *text)
{
	size_t length = 0;
	while (text[length] && text[length] != '[' && strncmp(text + length, "->", 2) != 0 &&
	       (text[length] != '.' || isdigit((unsigned char)text[length + 1])))
		length++;
	return length;
}

struct node *parse_watched_variable(struct compiler *compiler, const struct node *literal)
{
	size_t stars = strspn(literal->text, "*");
	char *text = pool_format(compiler, "%s", literal->text + stars + (literal->text[stars] == '$'));
	char *at = strrchr(text, '@');
	const char *file = at ? pool_format(compiler, "%s", at) : "";
	if (at)
		*at = '\0';
	size_t length = name_length(text);
	if (!length || *text == '&')
		compile_error(
			compiler, literal->place,
			"expected a variable, as in \"count\", \"state.level\", \"table[3]\" or \"p->next\"");
	struct tokens tokens =
		lex_pasted(compiler, pool_format(compiler, "$name%s", text + length), literal->place);
	struct parser parser = { .compiler = compiler, .token = tokens.list.items, .is_in_watch = true };
	struct node *node = parse_target_variable(&parser);
	if (!next_is(&parser, TOKEN_END))
		expected(&parser, "the end of the variable");
	while (stars--)
		node = take_pointee(&parser, tokens.list.items, node);
	node->target->name = pool_format(compiler, "%.*s%s", (int)length, text, file);
	node->target->text = literal->text;
	return node;
}

uint32_t watch_name_number(struct compiler *compiler, const char *name)
{
	for (size_t i = 0; i < compiler->watch_names.count; i++)
		if (strcmp(compiler->watch_names.items[i], name) == 0)
			return (uint32_t)i + 1;
	pool_push(compiler, &compiler->watch_names, name);
	return (uint32_t)compiler->watch_names.count;
}
