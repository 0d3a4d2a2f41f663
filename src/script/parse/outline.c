#include "script/parse/outline.h"

static int nesting_change(enum token_kind kind)
{
	if (kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET || kind == TOKEN_OPEN_BRACE)
		return 1;
	return -(kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET || kind == TOKEN_CLOSE_BRACE);
}

const struct token *past_brackets(struct span span)
{
	for (long depth = 0; span.at < span.end;)
		if ((depth += nesting_change(span.at++->kind)) <= 0)
			break;
	return span.at;
}

const struct token *point_end(struct span span)
{
	const struct token *at = span.at;
	while (at < span.end) {
		enum token_kind kind = at->kind;
		bool opens_body = kind == TOKEN_OPEN_BRACE && at > span.at && at[-1].kind != TOKEN_DOT;
		if (opens_body || kind == TOKEN_COMMA || kind == TOKEN_SEMICOLON || kind == TOKEN_ASSIGN ||
		    kind == TOKEN_PLUS_ASSIGN)
			break;
		at = past_brackets((struct span){ at, span.end });
	}
	return at;
}

static bool starts_declaration(const struct token *token)
{
	return token[-1].kind != TOKEN_DOT &&
	       (token->kind == TOKEN_PRIVATE || token->kind == TOKEN_FUNCTION ||
		token->kind == TOKEN_GLOBAL || token->kind == TOKEN_PROBE);
}

static bool defines_alias(struct span rest)
{
	const struct token *at = point_end(rest);
	while (at < rest.end && at->kind == TOKEN_COMMA)
		at = point_end((struct span){ at + 1, rest.end });
	return at < rest.end && (at->kind == TOKEN_ASSIGN || at->kind == TOKEN_PLUS_ASSIGN);
}

static struct declaration take_declaration(struct span text)
{
	struct declaration found = { .is_private = text.at->kind == TOKEN_PRIVATE, .tokens = text };
	const struct token *at = text.at + found.is_private;
	enum token_kind keyword = at->kind;
	if (keyword == TOKEN_FUNCTION)
		found.kind = DECLARES_FUNCTION;
	else if (keyword == TOKEN_GLOBAL || found.is_private)
		found.kind = DECLARES_GLOBALS;
	else
		found.kind = keyword == TOKEN_PROBE ? DECLARES_PROBE : DECLARES_NOTHING;
	at += keyword == TOKEN_FUNCTION || keyword == TOKEN_GLOBAL || !found.is_private;
	found.rest.at = at;
	while (at < text.end && !starts_declaration(at))
		at = past_brackets((struct span){ at, text.end });
	found.tokens.end = found.rest.end = at;
	if (found.kind == DECLARES_PROBE && defines_alias(found.rest))
		found.kind = DECLARES_ALIAS;
	return found;
}

void outline_add(struct compiler *compiler, struct outline *outline, struct tokens tokens)
{
	struct span text = { tokens.list.items, tokens.list.items + tokens.list.count - 1 };
	while (text.at < text.end)
		text.at = pool_push(compiler, &outline->list, take_declaration(text))->tokens.end;
}
