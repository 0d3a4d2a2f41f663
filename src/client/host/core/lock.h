// A lock that needs neither %fs nor a vector register. A zeroed one is free.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lock {
	uint32_t state; // 0, 1 when held, 2 when there may be waiters
};

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
	uint32_t is_free = 0;
	return __atomic_compare_exchange_n(&lock->state, &is_free, 1, false, __ATOMIC_ACQUIRE,
					   __ATOMIC_RELAXED);
}

static inline void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_wait(lock);
}

static inline void lock_release(struct lock *lock)
{
	if (__atomic_exchange_n(&lock->state, 0, __ATOMIC_RELEASE) == 2)
		lock_wake(lock);
}

// The host's one big lock, which nests. It guards modules, sites and engines' tables, and is held across a
// fork and a stop of the world. A client's callback must not be run under it.
void host_lock(void);
void host_unlock(void);
