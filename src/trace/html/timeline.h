// Each thread's calls over time, in a bounded number of spans.
//
// A call that lasts the grain or longer has a span of its own. A shorter one takes in its callees, and joins
// the short calls just before it into a run, as long as the run stays shorter than the grain. The grain
// starts at 0 and grows whenever the spans are used up.
#pragma once

#include "trace/file/reader.h"

enum { TIMELINE_MOST_SPANS = 60000, TIMELINE_MOST_ROWS = 128, TIMELINE_MOST_THREADS = 2000 };

// All but the last are one call, and follow the exits of enum step_kind.
enum span_kind {
	SPAN_RETURNED,
	SPAN_UNWOUND,
	SPAN_STILL_OPEN,
	SPAN_CUT,
	SPAN_SWITCHED,
	SPAN_UNTIMED,
	SPAN_RUN
};

struct span {
	uint64_t start_ns, end_ns;
	uint64_t busy_ns;      // of that time, how much its calls took
	uint64_t longest_ns;   // of one of them
	uint64_t calls;        // its own, and the hidden ones
	uint64_t hidden_calls; // made during them, and without spans of their own
	uint32_t thread;
	uint32_t function; // of the longest call
	uint32_t row;      // calls open around it
	enum span_kind kind;
};

struct timeline {
	// Thread after thread, and in the order in which they ended.
	struct span *spans;
	size_t count;
	uint64_t grain_ns;
	bool is_too_deep; // calls were hidden for lack of rows
	size_t threads_left_out;

	bool *has_thread;
	struct {
		uint64_t start_ns, hidden_calls;
		bool is_reopened;
	} open[TIMELINE_MOST_ROWS];
};

// Takes the threads with the most calls.
void timeline_init(struct timeline *timeline, const struct trace *trace);
// Batches must come thread after thread.
void timeline_add(struct timeline *timeline, const struct trace_batch *batch);
void timeline_free(struct timeline *timeline);
