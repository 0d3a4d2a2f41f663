// Makes fragments from the program's code.
#pragma once

#include "client/cache/store/regions.h"
#include "client/cache/translate/writer.h"

enum { BLOCK_MOST_BYTES = 4000 };

// A run of the program's code that is to be translated.
struct reading {
	uint64_t start, end; // it may go no further
	bool is_changeable;
	const uint8_t *bytes; // those at `start`; a copy, if they may change or little follows them
	uint8_t copy[BLOCK_MOST_BYTES + OUTLINE_READS];
};

// Needs host_lock(). False if there is no whole instruction that may be run.
bool reading_open(struct reading *reading, uint64_t pc);
// Cuts it down to one basic block, and returns the number of its instructions.
unsigned reading_cut(struct reading *reading, unsigned most);

// Writes the exit at the end of a single block, and leaves a gap. Clients add about `inserted` bytes to a
// block.
void write_fall_through(struct writer *w, uint64_t pc, unsigned inserted);

enum translation { TRANSLATED, TRANSLATE_AGAIN, NOT_CODE };

// Needs host_lock(), which it gives up while clients run. Afterwards store_search() finds the place.
enum translation translate(struct store *store, struct place place);

// Makes a branch through a sealed slot a direct one. With `skips_stubs`, so is one to a PLT stub that has
// such.
void shortcut(struct writer *w, struct source *source, bool skips_stubs);

struct rseq_cs;
enum translation write_restartable(struct store *store, struct place place, const struct rseq_cs *sequence);

// In the subfolder, to be called freely and without the lock.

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
// Whether clients have asked for a trace to begin there. Needs host_lock().
bool trace_is_marked(uint64_t pc);
void trace_mark(uint64_t pc);
void traces_forget(void);
