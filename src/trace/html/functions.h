// The page's lists of functions and modules, of a bounded size whatever their names.
#pragma once

#include <stdio.h>

#include "trace/report/profile.h"

enum { FUNCTION_UNLISTED = -1 };

// Sorts the rows, and writes members of a JSON object. Returns, to be freed, each function's place in the
// list.
int32_t *write_functions(FILE *out, const struct trace *trace, struct profile_row *rows, size_t count);
