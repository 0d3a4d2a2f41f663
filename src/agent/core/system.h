// The agent's own system calls. One that the program's seccomp filters would not allow is not made.
#pragma once

#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/mman.h>

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

struct system_call {
	int64_t number;
	uint64_t arguments[6];
};

#define CALL(number, ...) (&(struct system_call){ __NR_##number, { __VA_ARGS__ } })
#define SYS(number, ...) system_call(CALL(number, __VA_ARGS__))

// An errno that no system call returns.
enum { EFORBIDDEN = 4000 };

// The kernel's result, or -EFORBIDDEN.
int64_t system_call(const struct system_call *call);
bool seccomp_allows(const struct system_call *call);
// The hook on a call that installs a filter. `filter` is the program's struct sock_fprog, or 0 for strict
// mode.
int64_t seccomp_install(const struct system_call *call, uint64_t filter);

// Zeroed and private, or NULL.
void *map_memory(size_t size);
void futex_wait(uint32_t *word, uint32_t value, int64_t nanoseconds);
void futex_wake(uint32_t *word);
// One round of waiting for another thread: spins at first, then sleeps.
void back_off(unsigned round);
void set_gs(const struct thread *thread);

static inline uint64_t read_gs(void)
{
	uint64_t base;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

int64_t raw_system_call(const struct system_call *call);
extern const char raw_system_call_end[];
extern struct seccomp_filters seccomp_filters;

#pragma GCC visibility pop
