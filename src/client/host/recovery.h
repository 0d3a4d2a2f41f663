// Faults in the host's and the clients' code, and access to memory that may not be there.
#pragma once

#include "client/host/core/thread.h"

// Runs `work` and says whether it came back. A fault in it, at any depth, ends it; but on a thread with no
// block, whose signals the agent does not see, a fault is the program's.
bool host_try(void (*work)(void *user), void *user);
// The same without the signals of faults, for a thread that a tracer leads to the second function after one.
bool host_try_minded(void (*work)(void *user), void *user);
__attribute__((noreturn)) void host_recover(void);
// Ends the outermost host_try() of the calling thread, as a fault would.
__attribute__((noreturn)) void host_give_up_trying(void);
// Either address may be bad. Returns how many bytes were copied.
size_t host_safe_copy(void *to, const void *from, size_t size);
// Writes to memory whatever its protection.
bool host_write_code(uint64_t address, const void *bytes, size_t size);

struct recovery {
	void *place[5]; // of __builtin_setjmp()
	struct recovery *outer;
	uint32_t open_depth;
};

// __builtin_setjmp() follows.
static inline void recovery_enter(struct host_thread *thread, struct recovery *recovery)
{
	recovery->outer = thread->recovery;
	recovery->open_depth = thread->open_depth;
	thread->recovery = recovery;
}

static inline void recovery_leave(struct host_thread *thread, const struct recovery *recovery)
{
	thread->recovery = recovery->outer;
}

// After a fault in an action, frees the locks that the calling thread has taken in that hit.
void recovery_free_locks(void);
bool recovery_takes_signal(const void *info, void *context);
