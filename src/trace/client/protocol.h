// What the client library and the service say to each other, and the memory that they share.
//
// Each request is one packet and gets one reply at once: the service never holds a request back. A thread
// that must wait for a buffer sleeps on the board and asks again, so it keeps no other thread from the
// connection.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol/trace_queue.h"

enum { PROTOCOL_VERSION = 1, SESSIONS_PER_PROCESS = 4, POOLS_PER_SESSION = 1024 };

enum request_kind {
	REQUEST_CREATE_SESSION = 1, // the reply brings the board, and then the first pool
	REQUEST_ALLOCATE_BUFFER,
	REQUEST_ALLOCATE_LARGE_BUFFER,
	REQUEST_EXCHANGE_BUFFER,
	REQUEST_RETURN_BUFFER,
	REQUEST_CLOSE_SESSION,
	REQUEST_STOP,
	REQUEST_STATUS, // the reply is followed by a packet of text
};

struct buffer_name {
	uint32_t pool, mapping_size, offset, size;
};

struct request {
	uint32_t version, kind;
	struct buffer_name buffer;
	uint64_t least_size; // of a large buffer, with its header
};

// A reply with a buffer brings its pool's descriptor until the board says that the pool is mapped.
struct reply {
	uint32_t result; // enum stylet_trace_result, or RESULT_WAIT
	uint32_t flags;
	struct buffer_name buffer;
	uint32_t free_bell; // as it was when no buffer could be given
};

enum { RESULT_WAIT = 0x100 };

enum { MOST_NAMES = 1 << 16, NAME_TEXT_BYTES = 4 << 20, MOST_NAME_BYTES = 1024 };

// Function numbers start at 1.
struct name_table {
	uint32_t offsets[MOST_NAMES];
	char text[NAME_TEXT_BYTES];
};

// One for each session. Only the pages that are touched take memory.
struct board {
	uint32_t free_bell; // futex; rung when a buffer becomes free, and when the session ends
	uint32_t has_exited, exit_code;
	uint64_t lost_calls, lost_records;
	uint8_t is_mapped[POOLS_PER_SESSION]; // by the pool's number modulo the size
	struct name_table names;
};

// A buffer is a struct queue_buffer. Buffers count in the order in which they are handed in, so `sequence`
// only says, by being nonzero, that events were dropped before this one. Among the events are records: an
// event of kind 0, which gives the time, type and size, and then the bytes, padded to whole events.
enum { RECORD_SIZE_SHIFT = 2, RECORD_TYPE_SHIFT = 32, MOST_RECORD_BYTES = (1 << 30) - 1 };

static inline uint64_t record_what(uint32_t type, size_t size)
{
	return (uint64_t)type << RECORD_TYPE_SHIFT | size << RECORD_SIZE_SHIFT;
}

static inline bool is_record(uint64_t what)
{
	return what % (1 << RECORD_SIZE_SHIFT) == 0;
}

static inline uint32_t record_type(uint64_t what)
{
	return (uint32_t)(what >> RECORD_TYPE_SHIFT);
}

static inline size_t record_size(uint64_t what)
{
	return (uint32_t)what >> RECORD_SIZE_SHIFT;
}

// With its event and its padding.
static inline size_t record_length(size_t size)
{
	const size_t unit = sizeof(struct trace_event);
	return unit + (size + unit - 1) / unit * unit;
}
