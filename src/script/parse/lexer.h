// From text to tokens: lexer.c, and over it preprocess.c.
#pragma once

#include "script/tree/compiler.h"

// Of a keyword or an operator.
const char *token_spelling(enum token_kind kind);
// For "expected X, found Y".
const char *token_describe(struct compiler *compiler, const struct token *token);

void lexer_prepare(struct compiler *compiler);
// Each of these gives tokens that end in TOKEN_END.
struct tokens lex_source(struct compiler *compiler, uint32_t source);
// Text that stands in for the token at `place`.
struct tokens lex_pasted(struct compiler *compiler, const char *text, uint32_t place);
// Expands macros, conditionals and arguments, and joins adjacent strings.
struct tokens preprocess(struct compiler *compiler, struct tokens input);
// All but the first so many.
void forget_macros(struct compiler *compiler, size_t kept);
// preprocess(), which then forgets the macros that it defined.
struct tokens preprocess_alone(struct compiler *compiler, struct tokens input);
