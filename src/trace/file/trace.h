// What the writer and the reader of a trace file have in common.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	TRACE_FORMAT_VERSION = 1,
	TRACE_MOST_DEPTH = 1 << 20, // deeper calls are counted, but untimed
	TRACE_MOST_TEXT = 1 << 16,
	TRACE_MOST_RECORD_BYTES = 1 << 30,
};

struct trace_function {
	const char *name, *module;
	uint64_t address; // in the module's file
	bool has_exits;   // if not, its calls are untimed
};

enum trace_process_end {
	PROCESS_END_UNKNOWN,
	PROCESS_EXITED,   // with a code
	PROCESS_KILLED,   // by a signal
	PROCESS_REPLACED, // by exec
	PROCESS_LEFT,     // it closed its session, or recording stopped while it ran
};
