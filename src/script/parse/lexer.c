#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "script/parse/lexer.h"

// clang-format off
static const char spellings[TOKEN_KINDS][9] = {
	[FIRST_KEYWORD] = "break", "catch", "continue", "delete", "else", "for", "foreach", "function", "global",
	"if", "in", "limit", "next", "private", "probe", "return", "try", "while",
	[FIRST_OPERATOR] = "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", ".",
	[TOKEN_PLUS_ASSIGN] = "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", ".=", "=", "<<<",
	[TOKEN_EQUAL] = "==", "!=", "<", "<=", ">", ">=",
	[TOKEN_MATCHES] = "=~", "!~", "&&", "||", "!", "~", "++", "--", "->", "?", ":", ",", ";",
	[TOKEN_OPEN_PAREN] = "(", ")", "[", "]", "{", "}", "%(", "%?", "%:", "%)",
};
// clang-format on

struct lexer {
	struct compiler *compiler;
	const char *text, *at, *end; // there is a NUL at `end`
	uint32_t source;
	uint32_t pasted_at; // or NO_PLACE
};

const char *token_spelling(enum token_kind kind)
{
	return spellings[kind];
}

const char *token_describe(struct compiler *compiler, const struct token *token)
{
	switch (token->kind) {
	case TOKEN_END:
		return "the end of the script";
	case TOKEN_NUMBER:
		return "a number";
	case TOKEN_STRING:
		return "a string";
	case TOKEN_EMBEDDED_C:
		return "embedded C";
	default:
		return pool_format(compiler, "'%.60s'",
				   token->kind < FIRST_OPERATOR ? token->name->text : spellings[token->kind]);
	}
}

void lexer_prepare(struct compiler *compiler)
{
	for (enum token_kind kind = FIRST_KEYWORD; kind < FIRST_OPERATOR; kind++)
		intern(compiler, spellings[kind], strlen(spellings[kind]))->keyword = kind;
}

static uint32_t place_from(struct lexer *lexer, const char *start)
{
	if (lexer->pasted_at != NO_PLACE)
		return lexer->pasted_at;
	struct place place = { lexer->source, (uint32_t)(start - lexer->text),
			       (uint32_t)(lexer->at - start) };
	return sources_add_place(lexer->compiler->script->sources, place);
}

static _Noreturn void refuse(struct lexer *lexer, const char *start, const char *why)
{
	if (lexer->pasted_at != NO_PLACE && !lexer->compiler->options->is_built_in)
		compile_error(lexer->compiler, lexer->pasted_at,
			      "%s in the argument '%.100s', which $N pastes as code; @N gives it as a string",
			      why, lexer->text);
	compile_error(lexer->compiler, place_from(lexer, start), "%s", why);
}

static void skip_past(struct lexer *lexer, const char *closer, const char *complaint)
{
	const char *found = memmem(lexer->at + 2, (size_t)(lexer->end - lexer->at - 2), closer, 2);
	if (!found)
		refuse(lexer, lexer->at, complaint);
	lexer->at = found + 2;
}

// Web pages and word processors put these into a script that is copied from them.
#define NO_BREAK_SPACE "\u00a0"
#define LEFT_QUOTE "\u201c"
#define RIGHT_QUOTE "\u201d"

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static void skip_blanks(struct lexer *lexer)
{
	for (;;) {
		const char *at = lexer->at;
		if (isspace((unsigned char)*at))
			lexer->at++;
		else if (starts_with(at, NO_BREAK_SPACE))
			lexer->at += strlen(NO_BREAK_SPACE);
		else if (*at == '#' || (at[0] == '/' && at[1] == '/'))
			lexer->at = memchr(at, '\n', (size_t)(lexer->end - at)) ?: lexer->end;
		else if (at[0] == '/' && at[1] == '*')
			skip_past(lexer, "*/", "this comment has no closing '*/'");
		else
			return;
	}
}

static bool in_name(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character == '$';
}

static struct token lex_number(struct lexer *lexer)
{
	const char *start = lexer->at;
	char *end;
	errno = 0;
	uint64_t number = strtoull(start, &end, 0);
	lexer->at = end;
	if (errno)
		refuse(lexer, start, "this number does not fit in 64 bits");
	if (in_name(*end))
		refuse(lexer, start, "malformed number");
	if (end[0] == '.' && isdigit((unsigned char)end[1]))
		refuse(lexer, start, "floating-point numbers are not supported");
	return (struct token){ .kind = TOKEN_NUMBER, .number = (int64_t)number };
}

static char lex_digits(struct lexer *lexer, const char *allowed, size_t most, int base)
{
	char digits[4] = "";
	for (size_t i = 0; i < most && *lexer->at && strchr(allowed, *lexer->at); i++)
		digits[i] = *lexer->at++;
	return (char)strtol(digits, NULL, base);
}

// An escape that means nothing keeps its backslash, as globs want.
static char lex_escape(struct lexer *lexer)
{
	static const char letters[] = "abfnrtv\\\"'", meanings[] = "\a\b\f\n\r\t\v\\\"'";
	const char *at = lexer->at, *letter = *at ? strchr(letters, *at) : NULL;
	if (letter) {
		lexer->at++;
		return meanings[letter - letters];
	}
	if (*at >= '0' && *at <= '7')
		return lex_digits(lexer, "01234567", 3, 8);
	if (at[0] == 'x' && isxdigit((unsigned char)at[1])) {
		lexer->at++;
		return lex_digits(lexer, "0123456789abcdefABCDEF", 2, 16);
	}
	return '\\';
}

static struct token lex_string(struct lexer *lexer)
{
	const char *start = lexer->at++, *close = lexer->at;
	for (; *close != '"'; close++) {
		close += *close == '\\';
		if (close == lexer->end || *close == '\n')
			refuse(lexer, start, "this string has no closing '\"' on its line");
	}
	char *text = pool_allocate(lexer->compiler, (size_t)(close - start)), *out = text;
	while (lexer->at < close) {
		char character = *lexer->at++;
		if (character == '\\')
			character = lex_escape(lexer);
		*out++ = character;
	}
	lexer->at++;
	return (struct token){ .kind = TOKEN_STRING, .text = text };
}

static struct token lex_word(struct lexer *lexer)
{
	const char *start = lexer->at++;
	enum token_kind kind = *start == '@' ? TOKEN_AT_NAME : *start == '$' ? TOKEN_DOLLAR_NAME : TOKEN_NAME;
	if (kind != TOKEN_NAME && (start[1] == '#' || isdigit((unsigned char)start[1]))) {
		kind = TOKEN_ARGUMENT;
		lexer->at += start[1] == '#' ? 1 : strspn(start + 1, "0123456789");
	} else {
		while (in_name(*lexer->at))
			lexer->at++;
	}
	struct name *name = intern(lexer->compiler, start, (size_t)(lexer->at - start));
	return (struct token){ .kind = name->keyword ? name->keyword : kind, .name = name };
}

static struct token lex_operator(struct lexer *lexer)
{
	struct token token = { .kind = TOKEN_END };
	size_t longest = 0;
	for (enum token_kind kind = FIRST_OPERATOR; kind < TOKEN_KINDS; kind++) {
		if (spellings[kind][0] != *lexer->at)
			continue;
		size_t length = strlen(spellings[kind]);
		if (length > longest && strncmp(lexer->at, spellings[kind], length) == 0) {
			token.kind = kind;
			longest = length;
		}
	}
	if (!longest && *lexer->at == '\'')
		refuse(lexer, lexer->at, "strings are written in double quotes");
	if (!longest && (starts_with(lexer->at, LEFT_QUOTE) || starts_with(lexer->at, RIGHT_QUOTE)))
		refuse(lexer, lexer->at, "this is a curly quote; strings are written in straight ones");
	if (!longest && *lexer->at == '\033')
		refuse(lexer, lexer->at, "this is a terminal's escape code, as for a colour; remove it");
	if (!longest && (!*lexer->at || (unsigned char)*lexer->at >= 0xfe))
		refuse(lexer, lexer->at, "this is UTF-16, or no text at all; save the script as UTF-8");
	if (!longest)
		refuse(lexer, lexer->at,
		       isprint((unsigned char)*lexer->at)
			       ? pool_format(lexer->compiler, "unexpected character '%c'", *lexer->at)
			       : pool_format(lexer->compiler, "unexpected byte 0x%02x", *lexer->at & 0xff));
	lexer->at += longest;
	return token;
}

static struct token lex_token(struct lexer *lexer)
{
	const char *at = lexer->at;
	if (isdigit((unsigned char)*at))
		return lex_number(lexer);
	if (*at == '"')
		return lex_string(lexer);
	if (in_name(*at) || *at == '@')
		return lex_word(lexer);
	if (at[0] == '%' && at[1] == '{') {
		skip_past(lexer, "%}", "embedded C is not supported");
		return (struct token){ .kind = TOKEN_EMBEDDED_C };
	}
	return lex_operator(lexer);
}

static struct tokens lex(struct lexer *lexer)
{
	struct tokens tokens = { 0 };
	const char *last_end = lexer->at;
	for (skip_blanks(lexer); lexer->at < lexer->end; skip_blanks(lexer)) {
		const char *start = lexer->at;
		struct token token = lex_token(lexer);
		token.place = place_from(lexer, start);
		pool_push(lexer->compiler, &tokens.list, token);
		last_end = lexer->at;
	}
	// What is missing at the end is shown after the last token, not on some blank line below it.
	lexer->at = last_end;
	pool_push(lexer->compiler, &tokens.list, (struct token){ .place = place_from(lexer, last_end) });
	return tokens;
}

struct tokens lex_source(struct compiler *compiler, uint32_t source)
{
	const struct source *file = &compiler->script->sources->files.items[source];
	return lex(&(struct lexer){ compiler, file->text, file->text, file->text + file->length, source,
				    NO_PLACE });
}

struct tokens lex_pasted(struct compiler *compiler, const char *text, uint32_t place)
{
	return lex(&(struct lexer){ compiler, text, text, text + strlen(text), 0, place });
}
