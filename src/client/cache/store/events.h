// What the cache and the clients' interface above it ask of each other.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "client/cache/store/store.h"
#include "dr_cache_events.h"

// What clients have registered for. The interface keeps it up to date.
struct cache_wishes {
	bool blocks, traces, deletions, system_calls, signals, transfers;
	void (*watch)(uint64_t start, size_t size); // or NULL: told of each block that is translated
};

extern struct cache_wishes cache_wishes;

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

// Where a thread stood, in the cache and in the program.
struct translation_report {
	dr_mcontext_t *raw, *context;
	const struct fragment *fragment; // or NULL
	uint64_t displaced;
};

// All that the cache asks of the folders above it. But for the last, they need thread_call_freely(), and no
// lock may be held.
struct cache_upcalls {
	// The results are dr_emit_flags_t and dr_custom_trace_action_t.
	unsigned (*block)(uint64_t tag, instrlist_t *list, bool for_trace);
	unsigned (*trace)(uint64_t tag, instrlist_t *list);
	int (*end_trace)(uint64_t tag, uint64_t next);
	void (*deleted)(uint64_t tag);
	bool (*filter_syscall)(int number);
	// These change the context. The first returns false if the call is to be skipped.
	bool (*before_syscall)(int number, dr_mcontext_t *context);
	void (*after_syscall)(int number, dr_mcontext_t *context);
	void (*restore_state)(const struct translation_report *report);
	// Returns a dr_signal_action_t.
	int (*signal)(const siginfo_t *info, bool is_blocked, const struct translation_report *report);
	// `from` may be NULL. Clients may change `to`.
	void (*transfer)(dr_kernel_xfer_type_t type, int signal, const dr_mcontext_t *from,
			 dr_mcontext_t *to);
	// The program is about to make this rt_sigaction call. Only its general registers are saved.
	void (*setting_action)(int signal, const void *action);
};

extern const struct cache_upcalls *cache_upcalls;

// Needs host_lock(). Clients hear of it at the next deletions_report(), which must be without the lock.
void deletions_note(const struct fragment *fragment);
void deletions_report(void);
// So is this callback, after the deletions.
void deletions_then(void (*callback)(int id), int id);
// Without the lock.
void blocks_report(uint64_t start, size_t size);
// Takes the lock, and reports.
void cache_flush(uint64_t start, uint64_t end);
