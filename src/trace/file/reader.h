// Reads a trace file (docs/trace-format.md), whole, cut or damaged. Memory does not grow with the calls,
// apart from some 100 bytes for each segment of up to 65,536 calls.
//
// Times are nanoseconds of the recording machine's CLOCK_MONOTONIC; subtract `start_ns` to show them. Strings
// are never NULL, and are untrusted: any bytes but NUL. Every index is within its table.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "trace/file/trace.h"

struct trace_process {
	int32_t pid;
	const char *program;
	const char *command; // the arguments, joined by spaces
	enum trace_process_end end;
	int status; // the exit code or the signal
};

struct trace_thread {
	uint32_t process; // index
	int32_t tid;
	const char *name;
	uint64_t start_ns, end_ns; // of its steps and records
	uint64_t calls, records;
};

struct trace_loss {
	const char *reason;
	uint64_t count;
};

// Lasts until trace_close(), and does not change.
struct trace {
	uint32_t version;
	uint64_t file_bytes;
	uint64_t start_ns, end_ns; // of all steps and records; both 0 if there are none
	int64_t wall_offset_ns;    // add to a time to get nanoseconds since 1970
	double resolution_ns;      // times were rounded down to this
	uint64_t calls;            // the steps that are STEP_CALL
	uint64_t lost;             // calls that were dropped while recording
	uint64_t filtered;         // calls left out by the depth limit or the least duration
	uint64_t overwritten;      // calls before a flight recorder's window
	uint64_t records;

	// As it was recorded.
	bool entries_only;
	uint32_t most_depth;
	int64_t least_duration_ns;
	uint64_t flight_bytes;
	uint64_t sample_period_ns, samples; // 0 unless the calls were made from samples

	// The writer finished the file and all of it is there, so `problem_count` is 0. Calls may still be
	// `lost`.
	bool is_complete;
	const char *const *problems; // what is missing or damaged, a phrase each
	size_t problem_count;
	const struct trace_loss *losses; // other than lost calls
	size_t loss_count;

	const struct trace_process *processes;
	size_t process_count;
	const struct trace_thread *threads; // in the order in which the writer met them
	size_t thread_count;
	// Those whose names were lost are called "(function N)". Some may have no calls.
	const struct trace_function *functions;
	size_t function_count;
};

// Checks every segment. Fails only if the file cannot be read, is no trace, or has a newer version.
const struct trace *trace_open(const char *path, struct error *err);
// Accepts NULL. Close its cursors first.
void trace_close(const struct trace *trace);

// Enters come first, so that step_is_enter() is one comparison.
enum step_kind {
	STEP_CALL,
	// Enters a call that began earlier, and does not count as one: after a gap, at the start of a flight
	// recorder's window or of the selected time, or when a coroutine goes on.
	STEP_REOPEN,
	STEP_RETURN,
	STEP_UNWOUND,    // by an exception or longjmp; the time is that of the thread's next event
	STEP_STILL_OPEN, // when the thread, the recording or the selected time ended
	STEP_CUT,        // by a gap: lost calls or a missing segment
	STEP_SWITCHED,   // the thread left this call's stack for another; it may be reopened
	STEP_UNTIMED,    // directly follows its enter, at the same time: the exit was not recorded
};

// A thread's steps are well nested, every enter gets an exit, and time never goes back.
struct trace_step {
	uint64_t ns;
	uint32_t function; // index; exits have it too
	uint32_t kind;     // enum step_kind
};

static inline bool step_is_enter(const struct trace_step *step)
{
	return step->kind <= STEP_REOPEN;
}

// Lasts until the cursor's next use. Never empty.
struct trace_batch {
	uint32_t thread; // index
	uint32_t depth;  // calls open before the first step; never over TRACE_MOST_DEPTH
	const struct trace_step *steps;
	size_t count;
};

// Zeroed, it selects everything, thread after thread in the order of their table.
struct trace_selection {
	bool in_file_order; // threads interleave, roughly by time
	bool one_thread;
	uint32_t thread;
	// Steps from `from_ns` to `to_ns`, both included; a `to_ns` of 0 is the end. Calls open at either
	// edge are reopened or closed there. Segments outside are not read, so of the calls open at `from_ns`
	// only the innermost 1,024 are sure to be reopened.
	uint64_t from_ns, to_ns;
};

struct trace_cursor;

// `selection` may be NULL. Cursors are independent, also on different threads; each takes about 1 MB.
struct trace_cursor *trace_cursor_open(const struct trace *trace, const struct trace_selection *selection);
// False at the end.
bool trace_cursor_next(struct trace_cursor *cursor, struct trace_batch *batch_ret);
// False if a segment that passed its check could not be read after all (the file changed, or was forged). The
// cursor treated it as a gap.
bool trace_cursor_close(struct trace_cursor *cursor, struct error *err);

// A client's own record.
struct trace_record {
	uint32_t thread; // index
	uint32_t type;
	uint64_t ns;
	const void *bytes; // not aligned; last until `visit` returns
	size_t size;
};

// Visits the selected records, each thread's in the order written, until `visit` returns false. Fails as
// trace_cursor_close() does.
bool trace_each_record(const struct trace *trace, const struct trace_selection *selection,
		       bool (*visit)(void *user, const struct trace_record *record), void *user,
		       struct error *err);
