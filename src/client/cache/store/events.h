// What the cache and the clients' interface above it ask of each other.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "client/cache/store/store.h"
#include "dr_cache_events.h"

// What clients have registered for. The interface keeps it up to date.
struct cache_wishes {
	bool blocks, traces, deletions, system_calls, signals, transfers;
	void (*watch)(uint64_t start, size_t size); // see cache_watch_blocks()
};

extern struct cache_wishes cache_wishes;

// After a change.
void cache_wishes_changed(void);

// Hot blocks are joined into traces. Those of loops are cheap to find; all others only pay for a client that
// works on traces.
extern bool traces_are_on, traces_are_thorough;

static inline bool lists_are_wanted(void)
{
	return cache_wishes.blocks || traces_are_thorough;
}

static inline bool blocks_are_watched(void)
{
	return cache_wishes.watch;
}

// These are the interface's. They need thread_call_freely(), and no lock may be held.

// The results are dr_emit_flags_t and dr_custom_trace_action_t.
unsigned events_block(uint64_t tag, instrlist_t *list, bool for_trace);
unsigned events_trace(uint64_t tag, instrlist_t *list);
int events_end_trace(uint64_t tag, uint64_t next);
void events_deleted(uint64_t tag);

bool events_filter_syscall(int number);
// These change the context. The first returns false if the call is to be skipped.
bool events_before_syscall(int number, dr_mcontext_t *context);
void events_after_syscall(int number, dr_mcontext_t *context);

// Where a thread stood, in the cache and in the program.
struct translation_report {
	dr_mcontext_t *raw, *context;
	const struct fragment *fragment; // or NULL
	uint64_t displaced;
};

void events_restore_state(const struct translation_report *report);
// Returns a dr_signal_action_t.
int events_signal(const siginfo_t *info, bool is_blocked, const struct translation_report *report);

// `from` may be NULL. Clients may change `to`.
void events_transfer(dr_kernel_xfer_type_t type, int signal, const dr_mcontext_t *from, dr_mcontext_t *to);

// These are the cache's.

// Needs host_lock(). Clients hear of it at the next deletions_report(), which must be without the lock.
void deletions_note(const struct fragment *fragment);
void deletions_report(void);
// So is this callback, after the deletions.
void deletions_then(void (*callback)(int id), int id);
// Without the lock.
void blocks_report(uint64_t start, size_t size);
// Selects the cache, and has `seen` called once for each block that is translated, with no lock held. This is
// much quicker than a block event. NULL ends it.
void cache_watch_blocks(void (*seen)(uint64_t start, size_t size));
// The filters' answers are remembered until this.
void syscalls_forget_filters(void);
// Takes the lock, and reports.
void cache_flush(uint64_t start, uint64_t end);
