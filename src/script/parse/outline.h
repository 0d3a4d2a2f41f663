// A text's declarations as runs of tokens. Libraries are chosen from, and aliases expanded in, this form.
#pragma once

#include "script/parse/lexer.h"
#include "script/parse/parser.h"

enum declared { DECLARES_FUNCTION, DECLARES_GLOBALS, DECLARES_ALIAS, DECLARES_PROBE, DECLARES_NOTHING };

struct declaration {
	enum declared kind;
	bool is_private, is_included;
	struct span tokens; // from its first keyword
	struct span rest;   // after its keywords
};

struct outline {
	VECTOR(struct declaration) list;
};

// outline.c
void outline_add(struct compiler *compiler, struct outline *outline, struct tokens tokens);
// The first token after the probe point at the start of `span`, with its marks and condition.
const struct token *point_end(struct span span);
// The token after the one that closes the bracket at the start of `span`, or the span's end.
const struct token *past_brackets(struct span span);

// included.c: reads the macros in the -I folders.
void include_macros(struct compiler *compiler);
// Appends what the outline uses from the -I folders, and from the libraries that have probes of their own.
void include_used(struct compiler *compiler, struct outline *outline);

// alias.c
struct aliases *aliases_collect(struct compiler *compiler, const struct outline *outline);
// Parses a probe, as several if it names aliases. False, having done nothing, if its points are all plain.
bool parse_expanded_probe(struct aliases *aliases, const struct declaration *probe);

// declaration.c: what follows the word `probe`.
void parse_probe(struct parser *parser);

// overload.c: orders functions that have the same name and number of parameters, and gives `next` its
// meaning.
void chain_overloads(struct compiler *compiler);
