// Waiting for a `struct script_lock`.
//
// Unlocking is a plain store of 0, so the word alone cannot tell one long hold from many short ones by the
// same thread. A waiter therefore puts a mark above the holder's name, which the unlock wipes. Only a hold
// whose mark stays for seconds is given up on, and `stuck` then keeps the marked word.
#pragma once

#include "runtime/untrusted.h"

enum { LOCK_NAME_BITS = 15 };

_Static_assert(SHARD_LIMIT + 1 < 1 << LOCK_NAME_BITS, "every name fits below the mark");

static inline uint32_t lock_holder(const struct script_lock *lock)
{
	return READ_ONCE(lock->owner) & ((1U << LOCK_NAME_BITS) - 1);
}

static inline bool lock_try(struct script_context *context, struct script_lock *lock)
{
	uint32_t unheld = 0;
	return __atomic_compare_exchange_n(&lock->owner, &unheld, (uint32_t)context->lock_name, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

// False if it gave up.
bool lock_wait(struct script_context *context, struct script_lock *lock);
// host_pause() for a writer of output. Handlers under way when the run ends still finish, so it goes on
// waiting for as long as the controller will read.
bool pause_for_output(struct script_context *context, unsigned round);

// How long a wait has gone without progress.
struct patience {
	int64_t last_look, waited;
};

#define SECOND_NS 1000000000LL
#define LOCK_PATIENCE_NS (2 * SECOND_NS)
#define OUTPUT_PATIENCE_NS (5 * SECOND_NS)

// Returns the time waited. A long gap counts for little: the clock was set, or the whole process was stopped
// and whoever is waited for has had no chance either.
static inline int64_t patience_spend(struct patience *patience, int64_t now)
{
	uint64_t gap = (uint64_t)now - (uint64_t)patience->last_look, most = SECOND_NS / 10;
	if (patience->last_look)
		patience->waited += (int64_t)(gap < most ? gap : most);
	patience->last_look = now;
	return patience->waited;
}
