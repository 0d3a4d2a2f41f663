// Blocks and traces as lists of instructions, which clients may change.
#pragma once

#include "client/cache/translate/translate.h"
#include "client/ir/ir.h"

// In a trace, a label with this mark begins each block but the first. Its translation is the block's tag.
enum { MARK_JOINT = INSTR_MARK_FIRST_FREE << 7 };

struct extent {
	uint64_t start, end;
};

// A list, and the program's code that it was made from.
struct draft {
	instrlist_t *list;
	struct extent *extents;
	size_t extent_count;
	uint64_t fall_through;
	const struct reading *checked; // if that code may change
	uint64_t flush_count;
	enum fragment_flags flags; // none for a scout
};

enum { BLOCK_MOST_EXTENTS = 8 };

// Decodes the block, and shows it to clients. `extents` must have room for the most. Returns their flags.
unsigned block_draft(struct draft *draft, struct reading *reading, bool for_trace);
// Needs host_lock(). Returns no fragment if the store has been retired, or the code flushed.
struct spot draft_write(struct draft *draft, struct store *store, struct place place);

// Needs host_lock().
void dump_trace(const struct draft *draft, const struct writer *w);

// Past the program's instruction there.
uint64_t address_after(const void *pc);
