// Reads the components of a probe point in turn.
#pragma once

#include "script/parse/parser.h"

struct component {
	const char *word;
	uint32_t place;
	struct node *literal; // or NULL
	struct watch *watch;  // a condition
	const char *condition_text;
};

struct reader {
	struct compiler *compiler;
	struct component *at, *end;
	struct probe_point *point;
	struct watch *watch;
};

bool is_next(const struct reader *reader, const char *word);
// NULL unless the next is this word.
const struct component *take(struct reader *reader, const char *word);
// The same for a word that has no literal.
bool take_word(struct reader *reader, const char *word);
void take_no_literal(struct reader *reader, const struct component *component);
// To be freed.
char *string_of(struct reader *reader, const struct component *component);
int64_t number_of(struct reader *reader, const struct component *component);
// `known` has the words that could have come next, between spaces.
_Noreturn void refuse_component(struct reader *reader, const char *known, const char *example);

// periodic.c: what follows `timer` and `perf`.
void read_timer(struct reader *reader);
void read_perf(struct reader *reader);
