// Option strings. Spaces part words; a word that begins with ", ' or ` runs to the next such character.
// Nothing can be escaped.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

typedef VECTOR(char *) word_list;

#define scoped_words __attribute__((cleanup(words_free))) word_list

// These two add copies.
void words_add(word_list *words, const char *word);
bool words_split(word_list *words, const char *text, struct error *err);
// To be freed; or NULL if a word needs quotes and holds all three. With `quotes_all`, a word is bare only if
// it holds a double quote.
char *words_join(char *const words[], size_t count, bool quotes_all, struct error *err);
// The words with NULL after them, as exec takes them; good until the list changes.
char **words_array(word_list *words);
void words_free(word_list *words);

// Client ids and nudge arguments are hexadecimal, with or without 0x. `what` is for the message.
bool parse_hex(const char *what, const char *text, uint64_t most, uint64_t *value_ret, struct error *err);
