// Writes a trace file (docs/trace-format.md). One thread at a time may use a writer and what belongs to it.
//
// Only creating, dumping and finishing can fail. After a write error the rest goes on working: the file keeps
// its whole segments and reads as incomplete, and further calls are counted as lost. Strings are copied, and
// cut at TRACE_MOST_TEXT bytes. All `ticks` are in the clock of the process concerned.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "protocol/trace_queue.h"
#include "trace/file/trace.h"

struct trace_writer_options {
	const char *path;
	bool ticks_are_cycles;     // or else nanoseconds of CLOCK_MONOTONIC, which are kept exactly
	bool entries_only;         // cannot be combined with the next two
	uint32_t most_depth;       // or 0
	int64_t least_duration_ns; // or 0
	uint64_t flight_bytes;     // keep only about so much of the end, compressed, in memory; or 0
	uint64_t sample_period_ns; // if the events are made from samples; or 0
};

struct trace_totals {
	uint64_t calls;    // entries that passed the filters; a flight recorder keeps only the last of them
	uint64_t lost;     // calls that were dropped, or could not be written
	uint64_t filtered; // by the depth limit or the least duration
	uint64_t file_bytes;
	uint32_t threads, processes;
};

struct trace_writer;
struct writer_names;
struct writer_process;
struct writer_stream;

// Creates or truncates the file.
struct trace_writer *trace_writer_create(const struct trace_writer_options *options, struct error *err);
// Ends the processes that are left at the latest time seen, completes the file, and frees the writer and all
// that belongs to it. False if the file is incomplete. `totals_ret` may be NULL.
bool trace_writer_finish(struct trace_writer *writer, struct trace_totals *totals_ret, struct error *err);

// A space of function numbers: one for the recorder, one for each library client. `describe` is called once
// for a number, at its first entry; if it returns false, those calls count for the function "(unknown)".
// Functions with the same name, module and address are one function in the file.
typedef bool trace_describe(void *user, uint32_t number, struct trace_function *function_ret);
struct writer_names *trace_writer_add_names(struct trace_writer *writer, trace_describe *describe,
					    void *user);
// Optional; only once the processes that use the space have ended.
void trace_writer_drop_names(struct trace_writer *writer, struct writer_names *names);

struct writer_process_facts {
	int32_t pid;
	const char *program;
	const char *arguments; // NUL-terminated, one after another
	size_t arguments_size;
	struct writer_names *names;
	bool ticks_are_ns; // whatever the writer's options say
};

struct writer_process *trace_writer_add_process(struct trace_writer *writer,
						const struct writer_process_facts *facts);
// The time now in the process's clock.
uint64_t trace_writer_now(const struct writer_process *process);
// Ends its streams that are left, at `ticks`, and frees them and it. `status` is the exit code or the signal.
void trace_writer_end_process(struct trace_writer *writer, struct writer_process *process, uint64_t ticks,
			      enum trace_process_end end, int status);

// A thread. `name` need not be terminated if it has 16 bytes, and may be NULL.
struct writer_stream *trace_writer_add_stream(struct trace_writer *writer, struct writer_process *process,
					      int32_t tid, const char *name);
// The last name counts. Cheap enough to call for every buffer.
void trace_writer_name_stream(struct writer_stream *stream, const char *name);
// Closes its open calls at `ticks`, or at its last event if that is later (so 0 will do), and frees it.
void trace_writer_end_stream(struct trace_writer *writer, struct writer_stream *stream, uint64_t ticks);

// The stream's next events. They may be in shared memory, hold anything, and change meanwhile. Events of kind
// 0 are skipped. A batch may have any size, so a buffer can be handed over in parts as it fills.
void trace_writer_add_events(struct trace_writer *writer, struct writer_stream *stream,
			     const struct trace_event *events, size_t count);
// A client's own record; the bytes may change meanwhile. One over TRACE_MOST_RECORD_BYTES is noted as a loss.
void trace_writer_add_record(struct trace_writer *writer, struct writer_stream *stream, uint32_t type,
			     uint64_t ticks, const void *bytes, size_t size);

void trace_writer_count_sample(struct trace_writer *writer);

// So many entries were dropped at this point of the stream, whose open calls are therefore cut. `stream` is
// NULL if it is not known. Adds to `lost`. A count of 0 marks a gap of unknown size.
void trace_writer_lose_calls(struct trace_writer *writer, struct writer_stream *stream, uint64_t count);
// Something else was missed. Counts with the same reason are added up. Does not add to `lost`.
void trace_writer_note_loss(struct trace_writer *writer, const char *reason, uint64_t count);

// Writes out all that is buffered. Call it about once a second: each costs a segment for every thread with
// news.
void trace_writer_flush(struct trace_writer *writer);
// In flight-recorder mode, writes what is kept now to the path, replacing an earlier write atomically.
bool trace_writer_dump(struct trace_writer *writer, struct error *err);
// The write error that has stopped the file, or NULL.
const struct error *trace_writer_failure(const struct trace_writer *writer);
struct trace_totals trace_writer_totals(const struct trace_writer *writer);
