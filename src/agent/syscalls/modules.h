// What arenas' notes are for: the addresses of modules, and the semaphores of marks.
#pragma once

#include "agent/core/agent.h"
#include "protocol/notes.h"

#pragma GCC visibility push(hidden)

// For an arena that has just been adopted. With `is_loading`, the calling thread has yet to map the module's
// data.
void modules_adopt(uint32_t arena, bool is_loading);
// A loader closes a file once it has mapped all of it, and before any of its code runs.
void modules_before_close(struct thread *thread);
// At the end of a run, before the arenas go.
void modules_forget(void);

// See `struct services`.
uint64_t modules_find_address(struct thread *thread, enum sought_address sought, uint32_t module);

// The start of the calling thread's block for a module, or NO_ADDRESS.
uint64_t tls_find(const struct loader_facts *loader, const struct module_notes *notes, uint64_t bias);

#pragma GCC visibility pop
