// How a recorded process exchanges buffers with the trace service: through shared memory alone, since the
// program may have closed every descriptor or forbidden every system call. The queue is followed by its
// buffers.
//
// A buffer goes from free to in use (a thread swaps in its process's number), to full (that thread, or the
// service once the process has gone), to free (the service, after clearing `is_ready` and `bytes`).
#pragma once

#include <stdint.h>

enum event_kind {
	EVENT_ENTRY = 1,
	EVENT_TAIL_ENTRY, // by a jump from a recorded call in the same frame, which ends when this one does
	EVENT_EXIT,
};

enum { EVENT_FUNCTION_SHIFT = 2, EVENT_FUNCTION_BITS = 18, EVENT_FRAME_SHIFT = 20 };

// `what` is the kind, the function's number, and the address of the call's return address divided by 8. A
// call that an exception or longjmp ends has no exit: the frames of later events tell. Goroutines get made-up
// stacks far apart.
struct trace_event {
	uint64_t ticks; // of the cycle counter, or nanoseconds of CLOCK_MONOTONIC, as the recording says
	uint64_t what;
};

enum { BUFFER_FREE = 0, BUFFER_FULL = 1U << 31 }; // FULL is added to the owner's number

// A thread's buffers form a stream, and are numbered from 0 without gaps.
struct queue_buffer {
	uint32_t is_ready; // set once the fields up to `bytes` are
	uint32_t stream;   // never used again in this recording
	uint64_t sequence;
	int32_t pid, tid;
	uint64_t lost_calls; // entries that the thread dropped directly before this buffer
	uint32_t bytes;      // of events, published after each
	uint32_t is_last;    // the thread has ended; set before the buffer is full
	char thread_name[16];
	_Alignas(64) struct trace_event events[];
};

enum { QUEUE_MOST_BUFFERS = 16384, QUEUE_HEADER_BYTES = 17 * 4096 };

// Parts with different writers are a cache line apart.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
struct trace_queue {
	// Threads ring while it is nonzero: the service sets it before a long sleep on `full_bell`.
	uint32_t is_asleep;
	uint32_t full_bell; // futex
	uint32_t waiters; // threads that sleep on `free_bell`, which the service rings when it frees buffers
	uint32_t free_bell; // futex
	uint32_t streams;
	// All entries that were dropped, whether or not a later buffer says so.
	_Alignas(64) uint64_t lost_calls;
	_Alignas(64) uint32_t states[QUEUE_MOST_BUFFERS];
};

_Static_assert(sizeof(struct trace_queue) <= QUEUE_HEADER_BYTES, "the buffers would overlap the queue");

// Private to each side.
struct queue_shape {
	uint32_t buffer_bytes; // with its header; a multiple of the page size
	uint32_t buffer_count; // threads take the free one with the lowest index
	uint32_t drops;        // a thread that finds none free drops its events and does not wait
};
