// Lends registers and the flags to inserted code: the workings of drreg.
//
// Each value has a slot of its own in each layer, and the instructions that move it carry notes from which
// the cache learns where it is: see slots.h. A value is dead only if it is replaced before anything can
// fault. In LAYER_INSERTION a value stays out until loans_step() finds that the program needs it.
#pragma once

#include "client/instrument/liveness.h"

enum { LAYER_LATE, LAYER_INSERTION, LAYER_EARLY };
enum { FLAGS_BIT = 1 << VALUE_FLAGS, LENDABLE_GPRS = LIVE_GPRS & ~GPR_BIT(RSP) };

// Whether dead values are kept too.
extern bool loans_keep_all;
extern unsigned loans_most_kept;

static inline struct loans *loans_of(void *drcontext)
{
	struct building *building = building_of(drcontext);
	return &building->loans[building->layer];
}

opnd_t loans_slot(void *drcontext, unsigned value);
// Its slot, or the register itself.
opnd_t loans_program_value(void *drcontext, enum gpr which);

// GPR_COUNT if none of those allowed is free.
enum gpr loans_reserve_register(const struct place *at, uint32_t allowed);
// False if they are not free.
bool loans_reserve_flags(const struct place *at);
void loans_release(const struct place *at, unsigned value);

// Loads the program's values of those in the set that have been kept, and changes no reservation.
void loans_reload(const struct place *at, uint32_t values);
// Puts back for good those in the set that are not reserved.
void loans_settle(const struct place *at, uint32_t values);

// After all code has been inserted before `at->where`: gives that instruction what it needs. With
// `settles_all`, nothing stays out that is not reserved.
void loans_step(const struct place *at, bool settles_all);

// Around a clean call that sees the program's values: before it, and after it.
void loans_show(const struct place *at);
void loans_resume(const struct place *at, bool may_have_changed);
