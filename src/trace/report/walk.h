// Visits a chosen part of a trace, thread after thread.
#pragma once

#include "trace/file/reader.h"

// Zeroed, it chooses everything.
struct walk_filter {
	const bool *threads;     // by index; or NULL
	const bool *functions;   // by index: only their calls, and the calls made during those; or NULL
	uint32_t most_depth;     // counted from the outermost chosen call; or 0
	uint64_t from_ns, to_ns; // as in struct trace_selection
};

// Either function returns false to end the walk, which is then no failure.
struct walk_visitor {
	// The steps are well nested, and `depth` counts only chosen calls.
	bool (*steps)(void *user, const struct trace_batch *batch);
	// Comes between the steps before and after it. May be NULL.
	bool (*record)(void *user, const struct trace_record *record);
	void *user;
};

// `filter` may be NULL.
bool walk_trace(const struct trace *trace, const struct walk_filter *filter,
		const struct walk_visitor *visitor, struct error *err);
