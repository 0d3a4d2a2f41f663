// Access to shared memory, which another process may change, or stop changing, at any instruction.
#pragma once

#include "runtime/context.h"

// Reads exactly once, so that the value checked is the value used.
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
// Takes effect after every earlier write, so that a writer who is killed leaves a known state.
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#define UNUSED __attribute__((unused))

static inline void count_loss(struct shared_header *shared, enum loss loss)
{
	__atomic_fetch_add(&shared->losses[loss], 1, __ATOMIC_RELAXED);
}

static inline size_t bounded_length(const char *text, size_t most)
{
	size_t length = 0;
	while (length < most && text[length])
		length++;
	return length;
}

// -1, 0 or 1, over at most `most` bytes.
static inline int bounded_compare(const char *left, const char *right, size_t most)
{
	for (size_t i = 0; i < most; i++) {
		unsigned char a = left[i], b = right[i];
		if (a != b)
			return a < b ? -1 : 1;
		if (!a)
			break;
	}
	return 0;
}
