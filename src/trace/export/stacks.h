// The distinct stacks of a trace, for the formats that list them.
#pragma once

#include "trace/export/export.h"

struct stack_sum {
	const uint32_t *functions; // the innermost first; one may be FUNCTION_DEEPER
	size_t depth;
	uint64_t calls, self_ns;
};

// Goes on until `visit` returns false. If there are very many stacks, one may come several times, each with a
// part of its sums.
bool each_stack(struct export_job *job, bool (*visit)(void *user, const struct stack_sum *stack), void *user,
		struct error *err);
