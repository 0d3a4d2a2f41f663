/* Writes to Stylet's trace service (`stylet service start`). Link with -lstylet-trace.
 *
 * Every function is thread-safe, keeps errno, and may be called from a signal handler, which must return
 * rather than jump out if it interrupted the library. A child of fork() inherits no session and no buffer.
 */
#ifndef STYLET_TRACE_H
#define STYLET_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Events
 *
 * The first use opens a session with the instance that STYLET_TRACE_INSTANCE names, or else the default one.
 * Without a service these do nothing. What cannot be written is counted in the file.
 */

typedef uint32_t stylet_trace_function;
typedef uint64_t stylet_trace_call;

/* Call it once for each function. Up to 65,535 names of up to 1,023 bytes are kept, 4 MB in all; after that
 * the result is 0, whose calls count for "(unknown)". */
stylet_trace_function stylet_trace_name(const char *name);
stylet_trace_call stylet_trace_enter(stylet_trace_function function);
/* On the thread that entered. Also ends the inner calls that an exception or longjmp has left open. */
void stylet_trace_exit(stylet_trace_call call);
/* A record of the program's own, of less than 1 GB. False if it was not written. */
bool stylet_trace_record(uint32_t type, const void *bytes, size_t size);
bool stylet_trace_is_on(void);

/* The service's own calls */

enum stylet_trace_result {
	STYLET_TRACE_OK,
	STYLET_TRACE_NO_SERVICE,
	STYLET_TRACE_REFUSED,      /* another user's service, another version, or too many sessions */
	STYLET_TRACE_DROPPING,     /* the disk is behind, and the service was told not to wait */
	STYLET_TRACE_OVER_CAP,     /* the service's memory cap */
	STYLET_TRACE_NO_RESOURCES, /* descriptors or memory on either side, or the trace file */
	STYLET_TRACE_INVALID,      /* not a session or buffer that the caller holds, or a bad instance id */
	STYLET_TRACE_ENDED,        /* the service has stopped or died */
	STYLET_TRACE_DISCONNECTED, /* the program closed the session's descriptor */
	STYLET_TRACE_REENTERED,    /* by a signal handler; nothing was done */
	STYLET_TRACE_INCOMPLETE    /* done, but a trace file could not be written in full */
};

enum stylet_trace_flag { STYLET_TRACE_ENTRIES = 1, STYLET_TRACE_EXITS = 2, STYLET_TRACE_DROPS = 4 };

typedef uint32_t stylet_trace_session; /* never 0 */

/* For one thread at a time. All zeros when it is not held. */
struct stylet_trace_buffer {
	/* What the service knows it by. */
	uint32_t pool, mapping_size, offset, size;
	/* The library's. */
	stylet_trace_session session;
	uint32_t used;
	bool is_large;
	void *memory;
};

/* A NULL instance is the one that the events use. A process may have four sessions, each with its own file.
 */
enum stylet_trace_result stylet_trace_create_session(const char *instance, stylet_trace_session *session_ret,
						     struct stylet_trace_buffer *buffer_ret,
						     uint32_t *flags_ret);
/* A thread's first buffer. Waits while the disk is behind, unless the service drops. */
enum stylet_trace_result stylet_trace_allocate_buffer(stylet_trace_session session,
						      struct stylet_trace_buffer *buffer_ret);
/* With room for a record of `minimum_size` bytes. Never waits. It is read only once it is handed in. */
enum stylet_trace_result stylet_trace_allocate_large_buffer(stylet_trace_session session, size_t minimum_size,
							    struct stylet_trace_buffer *buffer_ret);
/* Commits the buffer and allocates one of the usual size. If only that fails, the buffer is cleared. */
enum stylet_trace_result stylet_trace_exchange_buffer(stylet_trace_session session,
						      struct stylet_trace_buffer *buffer);
/* Commits the buffer and clears it. Unless it is a large one, this ends its thread in the file. */
enum stylet_trace_result stylet_trace_return_buffer(stylet_trace_session session,
						    struct stylet_trace_buffer *buffer);
/* Commits and unmaps all its buffers, to which no thread may be writing; waits for the file; clears the
 * handle. */
enum stylet_trace_result stylet_trace_close_session(stylet_trace_session *session);
/* Returns when the service's files are complete. */
enum stylet_trace_result stylet_trace_stop(const char *instance);

/* False if the record does not fit, or the buffer is not held. Once it returns, no crash loses the record. */
bool stylet_trace_append(struct stylet_trace_buffer *buffer, uint32_t type, const void *bytes, size_t size);
/* In a large buffer: a record of zeros, aligned to 16 bytes, that may be changed until the buffer is handed
 * in or the process ends. Or NULL. */
void *stylet_trace_reserve(struct stylet_trace_buffer *buffer, uint32_t type, size_t size);
/* Has the file count records that the caller could not write. */
void stylet_trace_count_lost(stylet_trace_session session, uint64_t records);

const char *stylet_trace_explain(enum stylet_trace_result result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
