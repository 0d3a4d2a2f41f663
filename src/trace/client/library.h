// What the library's two layers share. It runs inside other people's programs, also in their signal handlers
// and their malloc(), so it allocates only by mmap().
#pragma once

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "trace/client/protocol.h"
#include "trace/client/stylet_trace.h"

// The static library cannot hide these names.
#define process_page stylet_trace__process_page
#define is_inside stylet_trace__is_inside
#define library_prepare stylet_trace__prepare
#define session_create stylet_trace__session_create
#define session_call stylet_trace__session_call
#define session_board stylet_trace__session_board

// The usual model would allocate at a thread's first use.
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))

enum { EVENTS_UNTRIED, EVENTS_ON, EVENTS_OFF };

// The kernel zeroes it in the child of any kind of fork, which so finds no session and no lock held.
struct process_page {
	uint32_t events_state;
	stylet_trace_session events_session;
	stylet_trace_session live[SESSIONS_PER_PROCESS]; // by the handle modulo the size
	bool has_disowned;                               // what the parent's sessions left behind
	uint64_t early_lost_calls, early_lost_records;   // before the events had a session
	pthread_mutex_t events_lock, table_lock, session_locks[SESSIONS_PER_PROCESS]; // taken in this order
};

// Never NULL.
extern struct process_page *process_page;
// This thread is in the library, so a signal handler must keep out.
extern PER_THREAD bool is_inside;

static inline struct process_page *this_process(void)
{
	return __atomic_load_n(&process_page, __ATOMIC_ACQUIRE);
}

static inline bool step_inside(void)
{
	if (is_inside)
		return false;
	is_inside = true;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return true;
}

static inline void step_outside(void)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	is_inside = false;
}

// For the rest of a block that makes system calls: errno is kept, and the thread is not cancelled with a
// lock.
#define UNOBTRUSIVE \
	__attribute__((cleanup(restore_thread), unused)) struct thread_state saved_ = save_thread()

struct thread_state {
	int error, cancellation;
};

static inline struct thread_state save_thread(void)
{
	struct thread_state state = { .error = errno };
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancellation);
	return state;
}

static inline void restore_thread(const struct thread_state *state)
{
	pthread_setcancelstate(state->cancellation, NULL);
	errno = state->error;
}

// The next three are called from inside. Before any lock is taken; false if the library cannot work here.
bool library_prepare(void);
enum stylet_trace_result session_create(const char *instance, stylet_trace_session *session_ret,
					struct stylet_trace_buffer *buffer_ret, uint32_t *flags_ret);
// Allocates, exchanges or returns a buffer.
enum stylet_trace_result session_call(stylet_trace_session handle, enum request_kind kind, size_t least_size,
				      struct stylet_trace_buffer *buffer);
struct board *session_board(stylet_trace_session handle);

static inline bool is_live(stylet_trace_session session)
{
	return session && __atomic_load_n(&this_process()->live[session % SESSIONS_PER_PROCESS],
					  __ATOMIC_ACQUIRE) == session;
}

static inline struct queue_buffer *header_of(const struct stylet_trace_buffer *buffer)
{
	return buffer->memory;
}

static inline bool has_room(const struct stylet_trace_buffer *buffer, size_t length)
{
	return is_live(buffer->session) &&
	       sizeof(struct queue_buffer) + buffer->used + length <= buffer->size;
}

// Returns where a record's bytes go.
static inline void *put_event(struct stylet_trace_buffer *buffer, uint64_t what)
{
	struct trace_event *event = header_of(buffer)->events + buffer->used / sizeof(*event);
	*event = (struct trace_event){ (uint64_t)monotonic_ns(), what };
	return event + 1;
}

// The length grows last, so the service never sees half a record.
static inline void publish(struct stylet_trace_buffer *buffer, size_t length)
{
	buffer->used += length;
	__atomic_store_n(&header_of(buffer)->bytes, buffer->used, __ATOMIC_RELEASE);
}

static inline void put_record(struct stylet_trace_buffer *buffer, uint32_t type, const void *bytes,
			      size_t size)
{
	void *to = put_event(buffer, record_what(type, size));
	if (size)
		__builtin_memcpy(to, bytes, size);
	publish(buffer, record_length(size));
}
