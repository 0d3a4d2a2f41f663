// Holds a container's lock to the end of the block, if the container has `synch`.
#pragma once

#include "dr_tools.h"

#define GUARD(container)                                          \
	__attribute__((cleanup(guard_end), unused)) void *guard = \
		(container)->synch ? guard_begin((container)->lock) : NULL

static inline void *guard_begin(void *lock)
{
	dr_recurlock_lock(lock);
	return lock;
}

static inline void guard_end(void **lock)
{
	if (*lock)
		dr_recurlock_unlock(*lock);
}
