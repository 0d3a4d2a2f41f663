// Waiting on a word that other processes share.
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

static inline void futex_wait(uint32_t *word, uint32_t value, int64_t ns)
{
	struct timespec timeout = timespec_of(ns);
	syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout);
}

static inline void futex_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static inline void futex_set(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_SEQ_CST);
	futex_wake(word);
}

static inline void futex_ring(uint32_t *word)
{
	__atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
	futex_wake(word);
}
