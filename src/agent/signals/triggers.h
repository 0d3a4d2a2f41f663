// Runs the handlers that a signal fires; see protocol/triggers.h.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

// Returns only if the signal is neither an event's nor a watched page's.
void triggers_intercept(struct thread *thread, const siginfo_t *info, struct ucontext *context);
// The thread is about to leave a SIGTRAP pending, where it cannot be told from an event's. Returns whether
// that signal must go to the thread and not to its process.
bool triggers_before_blocking(struct thread *thread, const siginfo_t *info);

#pragma GCC visibility pop
