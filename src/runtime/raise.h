// Errors whose messages have numbers in them.
#pragma once

#include "runtime/context.h"

// Raises `before`, the number in decimal, and `after`. Returns 0.
int64_t raise_with_number(struct script_context *context, const char *before, int64_t number,
			  const char *after);
