// The memory that the controller and every probed process share: one sealed memfd for each run.
//
// Any process can write any of it, so it holds indexes that readers check, never pointers, and it is mapped
// at a different address in each process. The parts follow one another as `struct shared_layout` says; each
// side has a private copy of the layout.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	PAGE_BYTES = 4096,
	SHARD_LIMIT = 16384,          // live threads in all processes of a run
	SHARD_MOST_BYTES = 64 * 1024, // room for a shard beside each thread's block
	SITE_LIMIT = 1 << 18,
	SITE_TEXT_BYTES = 16 << 20,
};

// Offsets from the start of the mapping, each a multiple of the page size.
struct shared_layout {
	uint64_t mailboxes; // requests from agents to the controller
	uint64_t globals;   // the script's locks and variables
	uint64_t output;    // the queue of printed records
	uint64_t sites;     // struct shared_site[SITE_LIMIT]
	uint64_t site_text; // the names that sites refer to
	uint64_t trace;     // a recording's struct trace_queue, and its buffers
	uint64_t stacks;    // struct stack_table, if the script takes backtraces
	uint64_t shards;    // SHARD_LIMIT of them
	uint64_t size;
	uint32_t globals_bytes, output_bytes, shard_bytes;
	uint32_t backtrace_frames; // MAXBACKTRACE
};

enum run_state { RUN_ACTIVE, RUN_EXITED, RUN_FAILED };

// Why something was not seen. Each is counted and reported at the end of a run.
enum loss {
	LOSS_LOCK,         // a hit gave up waiting for the script's globals
	LOSS_OUTPUT,       // a printed record found the queue full for too long
	LOSS_NO_ENTRY,     // a return had no record of its entry
	LOSS_CALL_RECORDS, // too many calls in flight
	LOSS_RETURN_STUBS, // too many distinct return addresses
	LOSS_UNWINDER,     // a return address could not be replaced
	LOSS_THREAD,       // a thread ran unprobed
	LOSS_PROCESS,      // a process, or a library in it, ran unprobed
	LOSS_STACKS,       // no room for one more distinct backtrace
	LOSS_WATCH,        // a watch slot's signal was blocked, or its thread unprobed
	LOSS_SAMPLE,       // a sample's thread was unprobed, or its gate closed
	LOSS_OPEN_PAGE,    // a watched page was open to other threads
	LOSS_CLOCK,        // the time could be had only to the kernel's tick
	LOSS_KINDS,
};

// Nanoseconds since the epoch = (time stamp counter * scale >> 32) + offset, with a 128-bit product.
struct clock_rate {
	uint64_t scale;
	int64_t offset;
};

struct shared_clock {
	uint64_t current; // 0 or sizeof(struct clock_rate): the byte offset of the rate in force
	struct clock_rate rates[2];
	int64_t monotonic_offset; // added to the time of day, gives CLOCK_MONOTONIC
};

// The first uncaught error. Written by whoever moves the state from RUN_ACTIVE to RUN_FAILED.
struct shared_failure {
	uint32_t complete;
	uint32_t place; // index in the program's places
	char message[512];
};

struct shared_header {
	// Read by handlers and rarely written.
	struct shared_clock clock;
	uint32_t state;      // enum run_state
	uint32_t controller; // a robust futex word: FUTEX_OWNER_DIED once the controller has gone
	int64_t target_pid;

	_Alignas(64) uint32_t request_bell; // futex: a mailbox is full
	uint32_t vacancy_bell;              // futex: a mailbox has become free
	uint32_t output_bell;               // futex: the output queue is filling, or the state changed
	uint32_t frozen;                    // futex: set once the controller has taken the final counts
	uint32_t gate;                      // enum gate: what a shard starts with
	uint32_t shards_used;               // no shard at or past this index was ever taken
	int32_t forks_unheard;              // children that have yet to report to the controller
	uint32_t finished;                  // the controller takes no more requests
	uint64_t losses[LOSS_KINDS];
	uint64_t slot_hits; // of watch slots, as far as agents have seen them
	struct shared_failure failure;
	uint32_t shard_owners[SHARD_LIMIT]; // 0, or the number that the controller gave the owning process
};

// As a site's suffix: its prefix is the whole of pp().
#define SITE_PREFIX_IS_ALL UINT32_MAX

// One probe on one function. Offsets are into the site text, of strings that end in NUL.
struct shared_site {
	uint32_t point_prefix; // pp() is the prefix, the name and the suffix
	uint32_t name;         // ppfunc()
	uint32_t point_suffix;
	uint32_t module;  // the module's path
	uint32_t hook;    // for a return probe, its index among the script image's hooks
	uint32_t address; // the low half of the function's, in its file
};

enum gate { GATE_OPEN, GATE_PAUSED, GATE_CLOSED };

// A thread's own counters and aggregates, which only it updates. A handler sets `busy` and then reads `gate`,
// with no fence; the controller sets `gate`, runs membarrier() and then waits for `busy` to clear. A shard
// passes from thread to thread with its contents.
struct shard {
	uint8_t busy;
	uint8_t gate;
	// 0, or 1 + the index of a word of `values` that is one short. A store whose address waits for the
	// clock stalls the program for 10 ns, so generated code may leave a sample's bucket for the next to
	// count.
	uint32_t owed;
	_Alignas(8) uint8_t values[];
};

// For whoever reads a shard's buckets, while it is not busy.
static inline void shard_settle(struct shard *shard, uint32_t value_bytes)
{
	uint32_t word = __atomic_exchange_n(&shard->owed, 0, __ATOMIC_RELAXED) - 1;
	if (word < value_bytes / sizeof(uint64_t))
		((uint64_t *)shard->values)[word]++;
}

enum { LOG_BUCKETS = 128, LOG_BUCKET_OF_ZERO = 64 };

// An aggregate. All zeros is empty: the extremes are kept in forms where zero is the identity of an unsigned
// maximum. Buckets follow it as its shape says: first the logarithmic ones, then each linear histogram's.
// A sample x > 0 counts in bucket 65 + log2(x), and x < 0 in bucket 63 - log2(-x), rounding down.
struct aggregate {
	int64_t count, sum;
	uint64_t max_key; // x ^ 1 << 63
	uint64_t min_key; // ~(x ^ 1 << 63)
};

// The first word of each cache line at the start of the globals: 0, or the holder's `lock_name`.
struct script_lock {
	_Alignas(64) uint32_t owner;
	uint32_t stuck; // an owner for whom a waiter gave up, so that later hits need not wait as long
};
