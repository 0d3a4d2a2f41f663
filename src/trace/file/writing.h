// The writer's state. writer.c keeps the tables, nesting.c turns events into steps, and pending.c turns steps
// and records into segments.
#pragma once

#include <sys/queue.h>

#include "trace/file/names.h"
#include "trace/file/timebase.h"

struct open_call {
	uint64_t place; // the event's `what` without its kind: the frame, then the function's number
	uint64_t start; // kept only while the call is not shown
	uint32_t function;
	bool is_counted;
};

typedef VECTOR(struct open_call) call_list;

enum { MOST_STACKS = 16, MOST_PARKED_STACKS = 64, MOST_PARKED_CALLS = 128 };

// A thread's open calls, outermost first. Each stretch of them lies on one stack, where frames never rise.
struct nesting {
	call_list calls;
	size_t shown; // so many have had their enter step; the others wait on a filter
	uint32_t stack_starts[MOST_STACKS], stack_count;
	VECTOR(call_list) parked; // stacks that the thread left, oldest first
};

// Steps not yet in a segment. Times are in units.
struct pending_steps {
	uint16_t *codes;
	uint8_t *deltas;
	byte_list extras;
	size_t count, capacity;
	uint64_t first, last, calls;
	uint64_t sequence;
};

struct pending_records {
	byte_list bytes;
	uint64_t count, first, last, piece;
	uint64_t sequence;
};

struct writer_stream {
	struct trace_writer *writer;
	struct writer_process *process;
	LIST_ENTRY(writer_stream) link;
	uint32_t number;
	int32_t tid;
	char name[THREAD_NAME_BYTES + 1];
	uint64_t time; // of the latest event, in units
	struct nesting nesting;
	struct pending_steps steps;
	struct pending_records records;
	size_t buffered_bytes; // its share of the writer's
};

struct writer_process {
	LIST_ENTRY(writer_process) link;
	LIST_HEAD(, writer_stream) streams;
	struct process_facts facts;
	char *program, *command;
	struct writer_names *names;
	bool ticks_are_cycles;
	unsigned shift;
	uint64_t least_duration; // in units
};

struct writer_loss {
	char *reason;
	uint64_t count;
};

struct trace_writer {
	struct trace_writer_options options;
	uint64_t samples;
	struct output output;
	struct clock_point first_point;
	struct function_table functions;
	size_t functions_written;
	LIST_HEAD(, writer_process) processes;
	VECTOR(struct writer_names *) names;
	VECTOR(struct writer_loss) losses;
	size_t most_shown, most_steps, most_record_bytes;
	size_t buffered_bytes;
	uint64_t entries, calls, dropped;
	uint64_t latest_ticks[2]; // by whether they are cycles
	uint32_t stream_count, process_count;
	bool has_news; // for a run segment
	uint8_t low_bytes[MOST_SEGMENT_STEPS], high_bytes[MOST_SEGMENT_STEPS];
};

// Events later than `latest`, in units, count as that.
void nesting_take(struct writer_stream *stream, const struct trace_event *events, size_t count,
		  uint64_t latest);
// Shows the waiting calls that have lasted long enough by now.
void nesting_show_due(struct writer_stream *stream);
// Closes all calls, and frees the memory for them.
void nesting_clear(struct writer_stream *stream, enum step_code code);

// Before the step changes `shown`. `function` matters for CODE_CALL and CODE_REOPEN.
void pending_add_step(struct writer_stream *stream, enum step_code code, uint32_t function, uint64_t time);
void pending_add_record(struct writer_stream *stream, uint32_t type, uint64_t time, const uint8_t *bytes,
			size_t size);
// Writes and frees what is pending.
void pending_flush(struct writer_stream *stream, bool is_last);
// Brings `buffered_bytes` up to date.
void pending_weigh(struct writer_stream *stream);
