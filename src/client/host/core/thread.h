// The host's part of each thread's block: the page at %gs:0, which is also the clients' `drcontext`.
#pragma once

#include "client/host/core/host.h"
#include "dr_defines.h"
#include "protocol/thread.h"

enum {
	GS_API = 0x100,     // the interface's own state for the thread
	GS_CACHE = 0x600,   // the code cache's, and that of the code which clients insert
	GS_RAW_TLS = 0xc00, // up to GS_THREAD: for dr_raw_tls_calloc()
};

// All of the page is zero when a thread begins.
struct host_thread {
	struct host_thread *self;
	uint64_t private_fs; // 0 in a linked host, and for a thread that the private C library started
	uint64_t program_fs; // while `open_depth` is not 0
	uint32_t open_depth;
	pid_t tid;
	bool is_ours;   // made by the host or a client, and never runs the program's code
	bool has_begun; // its init event has run, and its exit event has not
	// While a callback runs at a place in the program, the program's registers there; otherwise NULL.
	dr_mcontext_t *context;
	struct recovery *recovery; // see host_try()
	bool has_joined;           // the agent has its signals
	bool is_sharer, is_lent;   // see enum birth
	bool is_awaiting;          // in sites_await()
	uint32_t position;         // in the list of threads
	uint64_t closed_top;       // the agent's `stack_top`, while `open_depth` is not 0
	const void *stand_in;      // the identity of a thread that passes for this one
	struct injector *injector; // during an exec
	// For sites.h.
	uint64_t hits;              // odd during one
	struct action *lone_action; // while site_entry.S is calling one
	uint32_t commit_holds;
	uint64_t exec_hash; // of the arguments, during an exec
	uint32_t ordinal;   // among the program's threads, by their beginnings
	int log_fd;         // or 0
	bool is_killed;     // by host_exit_thread()
	pid_t ptracer;      // of a sharer
	_Alignas(GS_API) uint8_t api[GS_CACHE - GS_API];
	uint8_t cache[GS_RAW_TLS - GS_CACHE];
	uint8_t raw_tls[GS_THREAD - GS_RAW_TLS];
};

_Static_assert(sizeof(struct host_thread) == GS_THREAD, "the agent's part follows directly");

// For code that the host called.
static inline struct host_thread *thread_self(void)
{
	struct host_thread *thread;
	// Volatile, or the compiler may load it ahead of the test for whether there is a block.
	__asm__ volatile("mov %%gs:0, %0" : "=r"(thread));
	return thread;
}

// What the program last gave to PR_SET_PTRACER. A process has one such setting, which cannot be read, and our
// helpers borrow it.
static inline pid_t *thread_ptracer(struct host_thread *thread)
{
	return thread->is_sharer ? &thread->ptracer : &host.ptracer;
}

// NULL on a thread that has no block, as in a program that has not called dr_app_setup().
struct host_thread *thread_current(void);
// Unique among live threads, and the same in the helper that stops the world.
const void *thread_identity(void);

// thread_current(), without a call where every thread has a block.
static inline struct host_thread *calling_thread(void)
{
	return host.is_private ? thread_self() : thread_current();
}

// The thread that a client has named to `caller`.
static inline struct host_thread *named_thread(void *drcontext, const char *caller)
{
	if (!drcontext || drcontext == GLOBAL_DCONTEXT)
		host_misuse("%s: it needs a thread's drcontext", caller);
	return drcontext;
}

static inline struct thread_view *thread_view(struct host_thread *thread)
{
	return (struct thread_view *)(thread + 1);
}

static inline struct thread *agent_part(struct host_thread *thread)
{
	return (struct thread *)(thread + 1);
}

static inline struct host_thread *host_part(struct thread *thread)
{
	return (struct host_thread *)thread - 1;
}

// Between these, which nest, the C library may be called. They leave the vector registers alone. A pair costs
// 33 ns. A function that calls them must not use thread-local data itself, not even errno.
void thread_open(void);
void thread_close(void);

// The calling thread will not come back from the callback that it is in, and is about to enter an engine.
void thread_abandon_callback(void);

// For code that must leave the vector registers as they are: saves them all, and runs `work` open.
void thread_call_freely(void (*work)(void *user), void *user);

// The same, but %fs stays as it is.
void vectors_keep_around(void (*work)(void *user), void *user);
