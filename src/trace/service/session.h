// One process in a trace file, and its threads: where both transports commit their buffers. Only the file's
// scribe calls these.
#pragma once

#include "base/table.h"
#include "trace/file/writer.h"

struct session {
	struct trace_writer *writer;
	struct writer_process *process;
	htab_t streams;
	size_t most_streams; // beyond it, the one that has been quiet for longest is ended
	uint64_t uses;
};

struct stream {
	uint32_t number;
	uint64_t next_sequence; // for a transport that numbers its buffers
	uint64_t last_use;
	struct writer_stream *output;
};

// A private copy of what a buffer says of itself, with its length checked.
struct buffer_facts {
	uint32_t stream;
	uint64_t sequence;
	int32_t pid, tid;
	uint64_t lost_calls;
	uint32_t bytes;
	bool is_last, is_overlong;
	char thread_name[16];
};

// How much of a buffer has been committed. Zeroed for a fresh one.
struct buffer_cursor {
	uint32_t bytes;
	bool has_begun;
};

// Dropped calls are counted twice over: in one total, and by the next buffer of the thread, if it gets one.
struct drop_count {
	uint64_t placed;  // by buffers
	uint64_t written; // to the file
};

void session_open(struct session *session, struct trace_writer *writer,
		  const struct writer_process_facts *facts, size_t most_streams);
void session_close(struct session *session, enum trace_process_end end, int status);

// False if the buffer is not ready. `size` includes the header. Any thread may call it.
bool buffer_read_facts(const struct queue_buffer *buffer, size_t size, struct buffer_facts *facts_ret);
struct stream *session_stream(struct session *session, const struct buffer_facts *facts);
void session_end_stream(struct session *session, struct stream *stream);

struct commit {
	const struct queue_buffer *buffer;
	struct buffer_facts facts;
	struct buffer_cursor *cursor;
	struct drop_count *drops;
	bool has_records; // between the events, as trace/client/protocol.h lays them out
	bool is_final;    // the buffer will not be seen again
};

// Writes what the buffer has gained since its cursor.
void session_commit(struct session *session, struct stream *stream, const struct commit *commit);
// Writes the part of the total that the file does not have yet.
void drops_settle(struct drop_count *drops, struct trace_writer *writer, uint64_t total);
