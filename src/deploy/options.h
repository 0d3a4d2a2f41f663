// Runtime options, as option_table.h lists them.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "deploy/words.h"

enum engine_choice { ENGINE_AS_NEEDED, ENGINE_PATCH, ENGINE_CACHE };

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one, in the order of the table
struct runtime_options {
	enum engine_choice engine;
#define FLAG(name, ...) bool name;
#define NUMBER(name, ...) uint64_t name;
#define MASK(name, ...) uint64_t name;
#define SIZE(name, ...) uint64_t name;
#define TEXT(name, ...) const char *name;
#define ALWAYS(...)
#define REFUSED(...)
#include "deploy/option_table.h"
};

extern const struct runtime_options default_options;

// Starts from the defaults; a later word wins. Texts point into `words`.
bool options_parse(struct runtime_options *options_ret, const word_list *words, struct error *err);
bool option_takes_value(const char *word);
// A line for each option, to be freed.
char *options_help(void);
