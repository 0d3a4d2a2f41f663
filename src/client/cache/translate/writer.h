// Writes one fragment. All of this needs host_lock().
#pragma once

#include "client/cache/store/outline.h"
#include "client/cache/store/pieces.h"

enum {
	// No run has more. For a list that may, the caller sets `exits` and `exit_room`.
	USUAL_EXIT_ROOM = 4096,
	// The code for one of the program's instructions, or a fragment's beginning or end, is shorter than
	// this.
	SEQUENCE_BYTES = 160,
	CHECK_BYTES_PER_BYTE = 5,
};

struct pending {
	struct place place;
	uint8_t *code; // for an exit, its end
	bool is_jmp;
	uint64_t callee; // or 0
};

struct writer {
	struct store *store;
	struct zone *zone;
	struct fragment *fragment;
	uint8_t *at, *end;
	const uint8_t *body;
	// Nothing is inserted, so each of the program's instructions is a safe place.
	bool is_plain;
	// It runs once, while a trace is recorded: it gets no entry, and all ways out lead to the dispatcher.
	bool is_scout;
	// For the pieces.
	uint8_t *piece, *last_piece;
	const uint8_t *piece_start;
	uint64_t pc;
	bool is_safe; // the next piece
	unsigned exit_count, entry_count, dependency_count;
	struct pending *exits;
	unsigned exit_room;
	const struct fragment *before; // whose gap it lies in
	uint64_t gap_pc;
	uint16_t gap;
};

// One of the program's instructions. A client may have changed it.
struct source {
	const uint8_t *bytes;
	struct outline outline;
	uint64_t origin;     // the address from which its distances count
	uint64_t next;       // what a call pushes
	uint64_t target;     // of a call or a jump, if it is known better than the bytes say; or 0
	uint64_t expected;   // in a trace: where it goes on, in the same fragment; or 0
	unsigned loop_bytes; // for a nop: the size of the copy of a small loop that follows; or 0
};

// Starts a fragment for `place`, with its landing. False if the store has no room for so many bytes of code,
// and has been retired.
bool writer_begin(struct writer *w, struct store *store, struct zone *zone, struct place place,
		  uint64_t bytes);
// Blocks that clients see are made one at a time, as they first run. So that they still lie in the program's
// own order, one that may fall through leaves a gap for those that follow it. `bytes` need not cover the last
// exit.
bool writer_begin_block(struct writer *w, struct store *store, struct zone *zone, struct place place,
			uint64_t bytes);
// After the exit to `pc`. What is left of a gap is kept whatever is wanted.
void writer_leave_gap(struct writer *w, uint64_t pc, uint64_t wanted);
// Makes it findable and links its exits. It was made from the program's code from its tag up to `end`.
struct spot writer_finish(struct writer *w, uint64_t end, enum fragment_flags flags);

// Ends a piece: the code since the last one, which completes so many bytes of the program's.
void writer_end_piece(struct writer *w, enum piece_kind kind, unsigned completed);
void writer_note(struct writer *w, enum piece_kind kind, uint64_t value);
// A flush of this address, too, will kill it. False if it has too many such.
bool writer_depend(struct writer *w, uint64_t address);
void writer_add_entry(struct writer *w, struct place place);
// The last entry is the landing after a call to there, and can go into a table at once.
void writer_expect_return(struct writer *w, uint64_t callee);
// The last four bytes written are the distance of a branch to this place.
void writer_add_exit(struct writer *w, struct place place, bool is_jmp);

static inline void writer_move_to(struct writer *w, uint64_t pc)
{
	if (pc != w->pc)
		writer_note(w, PIECE_ADDRESS, w->pc = pc);
}

#define put(w, text) (__builtin_memcpy((w)->at, text, sizeof(text) - 1), (w)->at += sizeof(text) - 1)

static inline void put_8(struct writer *w, uint64_t value)
{
	*w->at++ = (uint8_t)value;
}

static inline void put_32(struct writer *w, uint64_t value)
{
	*(loose32 *)w->at = (uint32_t)value;
	w->at += 4;
}

static inline void put_64(struct writer *w, uint64_t value)
{
	*(loose64 *)w->at = value;
	w->at += 8;
}

// At most 16. So many are read, and written.
static inline void put_bytes(struct writer *w, const uint8_t *bytes, unsigned count)
{
	((loose64 *)w->at)[0] = ((const loose64 *)bytes)[0];
	((loose64 *)w->at)[1] = ((const loose64 *)bytes)[1];
	w->at += count;
}

static inline void put_distance(struct writer *w, const void *target)
{
	put_32(w, (uint64_t)((const uint8_t *)target - (w->at + 4)));
}

// sequences.c

void sequences_choose(void);
// From an entry to where the registers are the program's.
unsigned landing_bytes(enum way way);
void write_landing(struct writer *w, struct place place);
// Sends the thread to WAY_STALE unless the program's code still has these bytes.
void write_check(struct writer *w, uint64_t pc, const uint8_t *bytes, size_t size);
// The most that write_instruction() writes.
unsigned sequence_bytes(struct outline outline);
void write_exit(struct writer *w, struct place place);
// Returns whether the thread may come to the code that follows.
bool write_instruction(struct writer *w, const struct source *source);

// operands.c

// mov between a register and %gs:offset.
void write_spill(struct writer *w, unsigned gpr, unsigned offset);
void write_reload(struct writer *w, unsigned gpr, unsigned offset);
// An instruction that transfers no control.
void write_copy(struct writer *w, const struct source *source);
// Loads an indirect branch's memory operand into %rcx, which has been spilled.
void write_target_load(struct writer *w, const struct source *source);
