// Compiles POSIX extended regular expressions.
#pragma once

#include <stddef.h>

#include "runtime/regex.h"

enum { REGEX_MOST_BYTES = sizeof(struct regex) + REGEX_MOST_STEPS * sizeof(struct regex_step) };

// `regex` has REGEX_MOST_BYTES of room. Returns NULL, or what is wrong with the pattern.
const char *pattern_compile(struct regex *regex, const char *pattern);

static inline size_t regex_bytes(const struct regex *regex)
{
	return sizeof(*regex) + regex->step_count * sizeof(regex->steps[0]);
}
