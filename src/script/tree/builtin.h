// The functions that cannot be written in the language. Only the library can call those whose names begin
// with two underscores.
#pragma once

#include "base/text.h"
#include "script/tree/tree.h"

enum effect {
	// These three index an effect's `witnesses`, by their bits' numbers.
	NEEDS_TARGET = 1 << 0,
	NEEDS_ENTRY = 1 << 1,
	NEEDS_RETURN = 1 << 2,
	PRINTS = 1 << 3,
	EXITS = 1 << 4,
	TOKENIZES = 1 << 5,
	MATCHES = 1 << 14, // or reads the groups of a match
	NAMES_POINT = 1 << 6,
	NAMES_SITE = 1 << 7, // which in the controller is the point
	UNWINDS = 1 << 15,
};

enum { NEED_KINDS = 3 };

struct lowering;
struct invocation;

struct builtin {
	const char *name;
	const char *parameters; // 'l' for each integer and 's' for each string
	enum type_kind result;
	enum effect effects;
	struct value (*lower)(struct lowering *lowering, const struct invocation *invocation);
	int detail; // for `lower`
};

// print() and its kin, which take any values and so are not described so.
bool is_printer(const struct name *name);
void suggest_printers(struct suggestion *suggestion);
