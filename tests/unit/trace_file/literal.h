// Writes a small trace from a list of events with exact times. Link the CMake library `trace_literal`, and
// include "trace_file/literal.h".
//
//	const struct literal_event events[] = {
//		{ 1, 100, LITERAL_CALL, "main" }, { 1, 110, LITERAL_CALL, "f" },
//		{ 1, 150, LITERAL_RETURN, "f" },  { 1, 200, LITERAL_RETURN, "main" },
//	};
//	literal_trace_write(path, events, COUNT(events));
#pragma once

#include <stddef.h>
#include <stdint.h>

enum literal_kind {
	LITERAL_CALL,
	LITERAL_RETURN,  // of the innermost open call of that name; those inside it are unwound
	LITERAL_UNTIMED, // a call of a function without exits
	LITERAL_GAP, // one call is lost, and the open ones are cut at the thread's last event; the name is ""
	LITERAL_RECORD, // of type 1, holding the name
};

// Threads 1 to 99 are in process 1, threads 100 to 199 in process 100, and so on. A thread is called
// "thread-TID", and every program "/bin/literal". Calls that are left open end at their thread's last event.
struct literal_event {
	int32_t tid;
	uint64_t ns;
	enum literal_kind kind;
	const char *name; // "NAME" in the module "/bin/literal", or "MODULE`NAME"
};

// Aborts on failure.
void literal_trace_write(const char *path, const struct literal_event *events, size_t count);
