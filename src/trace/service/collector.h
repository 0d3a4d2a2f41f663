// The transport of `stylet record`: takes buffers from the queue of protocol/trace_queue.h. Only the file's
// scribe calls these, except where noted.
#pragma once

#include <sys/types.h>

#include "trace/file/writer.h"

struct collector;

// Any thread may create and free it.
struct collector *collector_create(struct trace_queue *queue, struct queue_shape shape,
				   trace_describe *describe, void *user);
void collector_free(struct collector *collector);

// Commits the full buffers and, in a sweep, what those in use have published. Returns how long to rest.
int64_t collector_poll(struct collector *collector, struct trace_writer *writer, bool is_sweep);
// Commits all that has been published and dropped so far.
void collector_catch_up(struct collector *collector, struct trace_writer *writer);
// The same, and closes all sessions.
void collector_finish(struct collector *collector, struct trace_writer *writer);

// Fills in `facts->names`.
void collector_open(struct collector *collector, struct trace_writer *writer, uint32_t number,
		    struct writer_process_facts *facts);
void collector_close(struct collector *collector, struct trace_writer *writer, uint32_t number,
		     enum trace_process_end end, int status);

// Dropped calls that the file does not have yet. For any thread.
uint64_t collector_unwritten_drops(struct collector *collector);
