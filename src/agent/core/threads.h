// Threads' blocks, their shards and their gates.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

void threads_prepare_idle(void);
// A block for a thread about to be probed, or NULL.
struct thread *thread_take(void);
void thread_give_back(struct thread *thread);
// Makes it the calling thread's. On failure the thread is idle, and counted as lost.
bool thread_enter(struct thread *thread);
// Makes the calling thread idle, with its own alternate stack. The block is still taken.
void thread_leave(struct thread *thread);
// In a new process: frees the blocks of the threads that stayed behind and gets this one a shard of its own.
bool threads_after_fork(struct thread *thread);
uint32_t threads_alive(void);
// Unmaps the blocks, unless another process is using one.
bool threads_release(void);

// Makes the shard's gate what the run and the thread's own state say.
void gate_refresh(struct thread *thread);
void gate_await(struct thread *thread);
// What a generated thunk does before a handler; false if the gate is closed.
bool gate_pass(struct thread *thread);
void gate_leave(struct thread *thread);

#pragma GCC visibility pop
