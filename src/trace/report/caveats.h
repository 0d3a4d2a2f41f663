// What whoever reads figures from a trace must know about it.
#pragma once

#include "trace/file/reader.h"

// Says what is missing from the trace, a phrase at a time. The phrases hold untrusted text.
void each_caveat(const struct trace *trace, void (*say)(void *user, const char *phrase), void *user);
// How a step other than STEP_CALL and STEP_RETURN is marked, in a word or two; or NULL.
const char *step_remark(enum step_kind kind);
