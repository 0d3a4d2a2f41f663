// The dispatcher, to which a thread comes whenever the cache cannot take it further.
#pragma once

#include "client/cache/switch.h"

// What comes of an errand: the thread goes on at `code` if there is any, and otherwise at `place`.
struct sequel {
	struct place place;
	const void *code;
};

static inline struct sequel go_on_at(uint64_t pc, enum way way)
{
	return (struct sequel){ .place = { pc, way } };
}

// The same, after any signals that wait.
static inline struct sequel resume_at(struct cache_thread *thread, struct place place)
{
	thread->target = place.pc;
	thread->resume_way = place.way;
	return (struct sequel){ .code = switch_resume };
}

// Threads are being let out, so the dispatcher holds them.
extern bool cache_is_leaving;

// Called by switch.S. Returns where to jump.
const void *cache_dispatch(struct hook *frame);

// hits.c
// The next arrival at the site with this stack pointer is no new hit.
void hits_excuse(uint64_t pc, uint64_t sp);
struct sequel hits_arrive(struct cache_thread *thread, struct hook *frame, uint64_t pc);
struct sequel hits_return(struct cache_thread *thread, struct hook *frame, uint64_t pc);

// syscalls.c
struct sequel syscall_begin(struct cache_thread *thread, struct hook *frame, struct place place);
struct sequel syscall_end(struct cache_thread *thread, struct hook *frame);

// memory_calls.c
void memory_before_munmap(const uint64_t *argument);
void memory_after_call(const struct system_call_state *call, uint64_t result);

// oddities.c
struct sequel translate_fpu_pc(uint64_t pc);
struct sequel emulate_odd(struct hook *frame, uint64_t pc);
// For the kernel's page of old system calls, whose code cannot be read. False if the place is not there.
bool emulate_vsyscall(struct hook *frame, struct place *place);

// signals.c
extern const struct translator cache_translator;

// Where a thread that stands at `pc` is in the program, if its registers are the program's and it can be
// resumed from there.
bool safe_place_of(struct cache_thread *thread, uint64_t pc, struct place *place_ret);
// Whether a signal is on its way to the program.
bool signal_is_waiting(const struct cache_thread *thread);
