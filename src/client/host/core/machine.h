// What the host does with the CPU and the kernel directly.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// As a program begins with them: only the bits that are always set.
enum { PLAIN_FLAGS = 0x202 };

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
// All but the signals of faults, which the agent keeps unblocked.
#define ASYNCHRONOUS_SIGNALS                                                                     \
	(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGILL) | \
	   SIGNAL_BIT(SIGFPE)))

// Whether a system call with this result has failed.
static inline bool is_errno(uint64_t result)
{
	return result >= -4095UL;
}

// Unlike memcpy(), it leaves the vector registers alone.
static inline void copy_plainly(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// The same for memmove(), of whole words.
static inline void move_plainly(void *to, const void *from, size_t size)
{
	volatile uint64_t *out = to;
	const uint64_t *in = from;
	size_t count = size / sizeof(*in);
	for (size_t i = 0; to < from && i < count; i++)
		out[i] = in[i];
	for (size_t i = count; to > from && i--;)
		out[i] = in[i];
}

static inline uint64_t read_fs(void)
{
	uint64_t base;
	__asm__ volatile("rdfsbase %0" : "=r"(base));
	return base;
}

static inline uint64_t read_gs(void)
{
	uint64_t base;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

static inline void write_fs(uint64_t base)
{
	__asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
}

static inline void write_gs(uint64_t base)
{
	__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}
