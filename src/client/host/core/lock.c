#include "client/host/core/lock.h"

#include <linux/futex.h>

#include "client/boot/raw.h"
#include "client/host/core/thread.h"

void lock_wait(struct lock *lock)
{
	enum { SPINS = 100 };
	for (int i = 0; i < SPINS; i++) {
		if (!__atomic_load_n(&lock->state, __ATOMIC_RELAXED) && lock_try(lock))
			return;
		__builtin_ia32_pause();
	}
	while (__atomic_exchange_n(&lock->state, 2, __ATOMIC_ACQUIRE))
		RAW(futex, &lock->state, FUTEX_WAIT_PRIVATE, 2);
}

void lock_wake(struct lock *lock)
{
	RAW(futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

static struct {
	struct lock lock;
	const void *holder;
	unsigned depth;
} big;

void host_lock(void)
{
	const void *self = thread_identity();
	if (__atomic_load_n(&big.holder, __ATOMIC_RELAXED) != self) {
		lock_take(&big.lock);
		__atomic_store_n(&big.holder, self, __ATOMIC_RELAXED);
	}
	big.depth++;
}

void host_unlock(void)
{
	if (--big.depth)
		return;
	__atomic_store_n(&big.holder, NULL, __ATOMIC_RELAXED);
	lock_release(&big.lock);
}
