// The words of the language.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

enum token_kind {
	TOKEN_END,
	TOKEN_NUMBER,
	TOKEN_STRING,
	TOKEN_NAME,
	TOKEN_AT_NAME,     // @count
	TOKEN_DOLLAR_NAME, // $variable
	TOKEN_ARGUMENT,    // $1, @1, $# and @#; the preprocessor leaves none
	TOKEN_EMBEDDED_C,

	TOKEN_BREAK,
	TOKEN_CATCH,
	TOKEN_CONTINUE,
	TOKEN_DELETE,
	TOKEN_ELSE,
	TOKEN_FOR,
	TOKEN_FOREACH,
	TOKEN_FUNCTION,
	TOKEN_GLOBAL,
	TOKEN_IF,
	TOKEN_IN,
	TOKEN_LIMIT,
	TOKEN_NEXT,
	TOKEN_PRIVATE,
	TOKEN_PROBE,
	TOKEN_RETURN,
	TOKEN_TRY,
	TOKEN_WHILE,

	// The operators that combine with `=`, and then the combinations in the same order.
	TOKEN_PLUS,
	TOKEN_MINUS,
	TOKEN_STAR,
	TOKEN_SLASH,
	TOKEN_PERCENT,
	TOKEN_AND,
	TOKEN_OR,
	TOKEN_XOR,
	TOKEN_SHIFT_LEFT,
	TOKEN_SHIFT_RIGHT,
	TOKEN_DOT,
	TOKEN_PLUS_ASSIGN,
	TOKEN_MINUS_ASSIGN,
	TOKEN_STAR_ASSIGN,
	TOKEN_SLASH_ASSIGN,
	TOKEN_PERCENT_ASSIGN,
	TOKEN_AND_ASSIGN,
	TOKEN_OR_ASSIGN,
	TOKEN_XOR_ASSIGN,
	TOKEN_SHIFT_LEFT_ASSIGN,
	TOKEN_SHIFT_RIGHT_ASSIGN,
	TOKEN_DOT_ASSIGN,
	TOKEN_ASSIGN,
	TOKEN_SAMPLE,

	TOKEN_EQUAL,
	TOKEN_UNEQUAL,
	TOKEN_LESS,
	TOKEN_AT_MOST,
	TOKEN_GREATER,
	TOKEN_AT_LEAST,

	TOKEN_MATCHES,
	TOKEN_MISMATCHES,
	TOKEN_BOTH,
	TOKEN_EITHER,
	TOKEN_NOT,
	TOKEN_COMPLEMENT,
	TOKEN_INCREMENT,
	TOKEN_DECREMENT,
	TOKEN_ARROW,
	TOKEN_QUESTION,
	TOKEN_COLON,
	TOKEN_COMMA,
	TOKEN_SEMICOLON,
	TOKEN_OPEN_PAREN,
	TOKEN_CLOSE_PAREN,
	TOKEN_OPEN_BRACKET,
	TOKEN_CLOSE_BRACKET,
	TOKEN_OPEN_BRACE,
	TOKEN_CLOSE_BRACE,
	TOKEN_MACRO_OPEN,
	TOKEN_MACRO_THEN,
	TOKEN_MACRO_ELSE,
	TOKEN_MACRO_CLOSE,
	TOKEN_KINDS,

	FIRST_KEYWORD = TOKEN_BREAK,
	FIRST_OPERATOR = TOKEN_PLUS,
};

struct token {
	enum token_kind kind;
	uint32_t place;
	union {
		int64_t number;
		const char *text;  // of a string, with its escapes resolved
		struct name *name; // of a keyword, an argument or any kind of name, with its @ or $
	};
};

struct tokens {
	VECTOR(struct token) list;
};

struct span {
	const struct token *at, *end;
};

static inline bool token_compares(enum token_kind kind)
{
	return kind >= TOKEN_EQUAL && kind <= TOKEN_AT_LEAST;
}
