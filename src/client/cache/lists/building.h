// What the dispatcher asks for when clients want to see code. All is to be called freely, and without the
// lock.
#pragma once

#include "client/cache/translate/translate.h"

struct block_order {
	struct store *store;
	struct place place;
	struct reading *reading;
	uint64_t flush_count; // when it was read
};

// Takes a block_order: shows the block to clients, and adds what they make of it.
void block_build(void *user);

enum { TRACE_THRESHOLD = 50, LOOP_THRESHOLD = 200 };

struct trace_step {
	struct cache_thread *thread;
	struct place place;
	const uint8_t *code; // the result: where to go on, or NULL if the recording is over
};

// The first begins or goes on with the recording of a trace, by a trace_step. The second takes the thread.
void trace_step(void *user);
void trace_abandon(void *user);
