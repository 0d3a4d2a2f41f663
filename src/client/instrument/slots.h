// Where inserted code keeps values, and how the program's registers are found there after a fault.
#pragma once

#include "client/cache/store/inserted.h"

enum {
	SPILL_SLOTS = 17,
	BRIEF_SLOTS = 11,
	ARGUMENT_SLOTS = 16,
	// A value that can be displaced: a general register by its number in x86, or the arithmetic flags.
	VALUE_FLAGS = 16,
	VALUES = 17,
	// After drmgr's insertion phase, in it, and before it. Each takes the next for the program.
	LAYERS = 3,
	// After the layers' bits in a set of displaced values: %rcx is in the first brief slot.
	DISPLACED_BRIEFLY = LAYERS * VALUES,
};

// A layer's values while a list is being built, a bit for each.
struct loans {
	uint32_t reserved;
	uint32_t changed; // no longer the program's: reserved, or yet to be put back
	uint32_t kept;    // of those, the ones that were not dead
};

// What the thread is doing to a list.
struct building {
	instrlist_t *block; // the cache's, between instrumentation_begin() and instrumentation_finish()
	uint8_t layer;
	uint8_t properties;      // drreg's
	uint32_t released_after; // reservations that end after the instruction whose turn it is
	struct loans loans[LAYERS];
};

struct inserted_slots {
	uint64_t brief[BRIEF_SLOTS];        // never held across another's code
	uint64_t displaced[LAYERS][VALUES]; // the program's values; flags as `lahf` and `seto %al` leave them
	uint64_t parked[VALUES];            // a tool's, while the program has its own back
	uint64_t carriers[LAYERS];          // %rax, while the flags move through it
	uint64_t spill[SPILL_SLOTS];
	uint64_t arguments[ARGUMENT_SLOTS];
	uint8_t vectors[3][64];   // of a gather or scatter
	struct call_frame *frame; // while a clean call has more than the general registers saved
	struct building building;
};

_Static_assert(GS_INSERTED + sizeof(struct inserted_slots) <= GS_RAW_TLS, "the slots fit their part");

#define GS_SLOT(field) (GS_INSERTED + (int)offsetof(struct inserted_slots, field))

static inline struct inserted_slots *slots_of(void *thread)
{
	return (struct inserted_slots *)((uint8_t *)thread + GS_INSERTED);
}

// Puts the program's values into a context that was taken where that set held. A value's bit in it, as its
// note, is layer * VALUES + value.
void displaced_put_back(struct host_thread *thread, uint64_t displaced, dr_mcontext_t *context);

// These go around all the callbacks of a block or trace event. Some code is chosen only at the
// end, when it is known what follows it.
void instrumentation_begin(struct host_thread *thread, instrlist_t *block);
void instrumentation_finish(struct host_thread *thread, instrlist_t *block);
