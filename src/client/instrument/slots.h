// Where inserted code keeps values, and how the program's registers are found there after a fault.
#pragma once

#include "client/host/thread.h"

enum {
	RAW_TLS_SLOTS = 96,
	SPILL_SLOTS = 17,
	// A value that can be displaced: a general register by its number in x86, or the arithmetic flags.
	VALUE_FLAGS = 16,
	VALUES = 17,
	// Before drmgr's insertion phase, in it, and after it. Each layer takes the last for the program.
	LAYERS = 3,
};

// The end of the thread's page.
struct inserted_slots {
	uint64_t raw[RAW_TLS_SLOTS];
	uint64_t program_sp; // while inserted code is on the thread's own stack
	uint64_t brief[8];   // never held across another's code
	uint64_t spill[SPILL_SLOTS];
	uint64_t displaced[LAYERS][VALUES]; // the program's values; flags as `lahf` and `seto %al` leave them
	uint64_t parked[VALUES];            // a tool's, while the program has its own back
};

_Static_assert(GS_RAW_TLS + sizeof(struct inserted_slots) <= GS_THREAD, "the slots fit the page");

#define GS_SLOT(field) (GS_RAW_TLS + (int)offsetof(struct inserted_slots, field))

static inline struct inserted_slots *slots_of(struct host_thread *thread)
{
	return (struct inserted_slots *)thread->raw_tls;
}

// Notes of meta instructions. With layer * VALUES + value added, they say that from the next instruction on
// the program's value is in `displaced`, or is back.
#define NOTE_DISPLACED 0xffffffffffff1000UL
#define NOTE_PUT_BACK 0xffffffffffff1040UL

// The set of displaced values after a meta instruction with this note. It is empty at the top of a block.
static inline uint64_t displaced_after(uint64_t displaced, void *note)
{
	uint64_t bit = 1UL << ((uintptr_t)note & 63), kind = (uintptr_t)note & ~63UL;
	return kind == NOTE_DISPLACED  ? displaced | bit
	       : kind == NOTE_PUT_BACK ? displaced & ~bit
				       : displaced;
}

// Puts the program's values into a context that was taken where that set held.
void displaced_put_back(struct host_thread *thread, uint64_t displaced, dr_mcontext_t *context);
