// The hooks on system calls that begin and end threads and processes.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

enum verdict before_clone(struct thread *thread, struct hook *hook);
enum verdict before_exec(struct thread *thread, struct hook *hook);

// Marks the block as free and ends the thread, without touching the block in between.
__attribute__((noreturn)) void free_block_and_exit(uint32_t *taken, int status);

#pragma GCC visibility pop
