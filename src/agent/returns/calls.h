// Records of calls in flight.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

// In place of a site: the newest call whose return address was replaced.
#define ANY_CHAINED_SITE UINT32_MAX

static inline struct call_record *calls_top(struct thread *thread)
{
	return (struct call_record *)thread->view.calls_top - 1;
}

static inline bool call_matches(const struct call_record *record, uint64_t frame, uint64_t return_address,
				uint32_t site)
{
	return record->frame == frame && record->return_address == return_address &&
	       (site == ANY_CHAINED_SITE ? record->kind != CALL_PLAIN
					 : record->site == site && record->kind == CALL_PLAIN);
}

// The two services of protocol/thread.h.
void calls_spill(struct thread *thread);
bool calls_find(struct thread *thread, uint64_t frame, uint64_t return_address, uint32_t site);

// Room for a pouch, which calls_push() then makes part of a record.
void *calls_reserve(struct thread *thread, uint32_t pouch_bytes);
void calls_push(struct thread *thread, uint32_t pouch_bytes, struct call_record record);
// Returns the pouch, which lasts until the next push.
void *calls_pop(struct thread *thread);
// For a child that goes on from the same stack.
void calls_inherit(struct thread *child, struct thread *parent);
// For every call in flight, and some that were abandoned. No other thread may be running.
void calls_visit(void (*visit)(const struct call_record *record));
void calls_release(void);

// The address itself, unless it is a stub's.
uint64_t real_return(uint64_t address);
// See protocol/hosted.h.
void replace_top_return(void);
// Puts the real return address back, as no unwinder will be led past a stub once the probes are out.
void restore_return(const struct call_record *record);

#pragma GCC visibility pop
