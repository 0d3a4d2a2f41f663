#include "agent/core/system.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/time_types.h>

enum { SPINS = 200, YIELDS = 50, NAP_NS = 50000 };

int64_t system_call(const struct system_call *call)
{
	return seccomp_allows(call) ? raw_system_call(call) : -EFORBIDDEN;
}

void *map_memory(size_t size)
{
	int64_t address =
		SYS(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1UL);
	return address < 0 ? NULL : (void *)address;
}

// False if this is forbidden.
static bool poll_word(const uint32_t *word, uint32_t value, int64_t nanoseconds)
{
	for (; nanoseconds > 0 && __atomic_load_n(word, __ATOMIC_ACQUIRE) == value;
	     nanoseconds -= 2L * NAP_NS)
		if (SYS(ppoll, 0, 0, (uint64_t) & (struct __kernel_timespec){ .tv_nsec = NAP_NS }) ==
		    -EFORBIDDEN)
			return false;
	return true;
}

void futex_wait(uint32_t *word, uint32_t value, int64_t nanoseconds)
{
	struct __kernel_timespec timeout = { .tv_nsec = nanoseconds };
	// A futex wait that is interrupted overwrites what the kernel has kept to restart the thread's own
	// sleep.
	if (__atomic_load_n(&agent.beginners, __ATOMIC_RELAXED) && poll_word(word, value, nanoseconds))
		return;
	if (SYS(futex, (uint64_t)word, FUTEX_WAIT, value, (uint64_t)&timeout) != -EFORBIDDEN)
		return;
	// Callers count waits to measure time, so spin for about as long.
	for (int64_t i = 0; i < nanoseconds / 32 && __atomic_load_n(word, __ATOMIC_ACQUIRE) == value; i++)
		__builtin_ia32_pause();
}

void futex_wake(uint32_t *word)
{
	SYS(futex, (uint64_t)word, FUTEX_WAKE, INT32_MAX);
}

void back_off(unsigned round)
{
	uint32_t nobody = 0;
	if (round < SPINS)
		__builtin_ia32_pause();
	else if (round >= SPINS + YIELDS || SYS(sched_yield, 0) < 0)
		futex_wait(&nobody, 0, NAP_NS);
}

void set_gs(const struct thread *thread)
{
	uint64_t base = (uint64_t)thread - GS_THREAD;
	if (agent.can_write_gs)
		__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
	else
		SYS(arch_prctl, ARCH_SET_GS, base);
}
