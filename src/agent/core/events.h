// Writes a recording's events into the buffers of protocol/trace_queue.h. The usual case is in entry.S.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

// `frame` is the address of the call's return address.
void events_write(struct thread *thread, enum event_kind kind, uint32_t function, uint64_t frame);
// Hands in the thread's last buffer.
void events_end(struct thread *thread);
// For a new thread, or a forked child, whose buffer is still its parent's.
void events_forget(struct thread *thread);

#pragma GCC visibility pop
