// Each thread's part of the cache. docs/internals.md has the design.
//
// The cache uses general registers only and does not call the C library, so the dispatcher is
// cheap to enter. What needs more, as all of lists/ and files/ does, is called through thread_call_freely().
// host_lock() guards all that threads share.
#pragma once

#include "client/cache/store/inserted.h"
#include "client/cache/store/offsets.h"
#include "client/host/core/host.h"
#include "protocol/hosted.h"

// How an address of the program's is reached, which decides what must be done on arrival.
enum way {
	WAY_DIRECT,
	// Through a table, to a landing that checks the address.
	WAY_RETURN = CAUSE_RETURN,
	WAY_JUMP = CAUSE_JUMP,
	WAY_CALL_INDIRECT = CAUSE_CALL,
	WAY_CALL,      // with the cache's own return address to drop
	WAY_PAST_SITE, // the site there has had its hit
	WAY_BARE,      // for one instruction, whose inserted code has run
	WAY_GAP,       // no way at all: the room that is kept for the block there
	// These are the dispatcher's own work, and are never linked.
	WAY_SITE,
	WAY_RETURNED, // maybe from a call that a site follows
	WAY_SYSCALL,
	WAY_SYSCALL_AGAIN,   // after a signal; clients have had their event
	WAY_SYSCALL_WATCHED, // so has the agent
	WAY_STALE,           // the program has changed this code
	WAY_FPU,
	WAY_ODD,
	WAY_NATIVE, // the thread really jumps there
};

struct place {
	uint64_t pc;
	enum way way;
};

enum { SYSCALL_SIZE = 2 };

struct system_call_state {
	uint64_t pc;
	int64_t number;
	uint64_t arguments[6];
	bool is_watched;  // by the agent
	bool is_reported; // to clients
	bool is_over;     // for clients: this is the event after it
	bool is_in_event, wants_another;
};

struct cache_thread {
	uint64_t way_back; // see inserted.h
	uint64_t spill[2];
	uint64_t target; // of an indirect branch, or to resume at
	uint64_t next;   // where the dispatcher's way out jumps
	uint32_t cause;  // CAUSE_*, or an exit
	uint8_t resume_way;
	bool is_listed;
	bool has_called;             // at a call whose return is awaited, since the last stop
	bool is_stepping;            // to where a signal can be delivered
	bool is_traced;              // the program has set the trap flag
	bool is_native;              // in one of the host's functions that the program calls
	uint64_t stepped;            // the instruction of that step, or the last that the program was told of
	uint64_t bad_pc;             // jumped to natively, so that the CPU raises the right fault
	struct store *inside;        // whose code it may be running; NULL during a system call
	struct store *own;           // with -thread_private
	struct recording *recording; // of a trace
	struct system_call_state call;
	uint32_t resolver; // the number of an IFUNC's site, until it returns with this %rsp
	uint64_t resolver_sp;
	uint64_t stack_top; // the agent's, which is 0 during a hit, as it was before the last
	uint64_t rseq;      // the area that it has registered
};

_Static_assert(sizeof(struct cache_thread) <= GS_INSERTED - GS_CACHE, "it must fit its part of the block");
#define GS_OF_CACHE(field) (GS_CACHE + offsetof(struct cache_thread, field))
_Static_assert(AT_WAY_BACK == GS_WAY_BACK && AT_SPILL == GS_OF_CACHE(spill) &&
		       AT_TARGET == GS_OF_CACHE(target) && AT_NEXT == GS_OF_CACHE(next) &&
		       AT_CAUSE == GS_OF_CACHE(cause) && AT_AGENT == GS_THREAD &&
		       AT_STACK_TOP == GS_STACK_TOP && AT_PROGRAM_SP == GS_PROGRAM_SP,
	       "offsets.h");

static inline struct cache_thread *cache_of(struct host_thread *thread)
{
	return (struct cache_thread *)thread->cache;
}

static inline struct host_thread *host_of(struct cache_thread *thread)
{
	return (struct host_thread *)((char *)thread - GS_CACHE);
}

// A new thread gets here before the host has filled its page.
static inline struct cache_thread *cache_self(void)
{
	char *agents;
	__asm__ volatile("mov %%gs:%c1, %0" : "=r"(agents) : "i"(GS_THREAD));
	return (struct cache_thread *)(agents - GS_THREAD + GS_CACHE);
}

struct cache_statistics {
	uint64_t blocks, traces, fragments, code_bytes;
	uint64_t dispatches, misses, flushed, stale, resets, steps, persisted;
};

extern struct cache_statistics cache_statistics;

#define cache_options (host.settings.options)

// Ends the process, with a message.
__attribute__((noreturn)) void cache_give_up(const char *why, uint64_t address);
