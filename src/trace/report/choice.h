// The part of a trace that a user asked for, by name.
#pragma once

#include "base/vector.h"
#include "trace/report/walk.h"

// Zeroed, it chooses everything. The strings are not owned.
struct choice {
	VECTOR(const char *) threads;   // ids, or patterns for names
	VECTOR(const char *) functions; // patterns
	int32_t pid;                    // or 0
	uint32_t most_depth;            // or 0
	int64_t from_ns, to_ns;         // since the trace's start; a `to_ns` of 0 is its end
};

void choice_free(struct choice *choice);
bool choice_is_everything(const struct choice *choice);
// Fails if something that it names is not in the trace. The filter is to be freed either way.
bool choice_resolve(const struct choice *choice, const struct trace *trace, struct walk_filter *filter_ret,
		    struct error *err);
void walk_filter_free(struct walk_filter *filter);

// Sets `chosen[index]` for each function whose name or label is the pattern, or matches it as in a shell.
// Fails if there is none.
bool choose_functions(const struct trace *trace, const char *pattern, bool *chosen, struct error *err);
