// The probes on the beginnings and ends of processes and threads. A process's are its first thread's.
#pragma once

#include "agent/core/agent.h"
#include "protocol/notes.h"

#pragma GCC visibility push(hidden)

// The program's notes, or NULL for no probes.
void life_watch(const struct module_notes *notes);
void life_begin(struct thread *thread);
void life_end(struct thread *thread);
// Before exit_group: ends all threads of the caller's process, the first last.
void life_end_all(struct thread *thread);
// The name to give in place of the thread's own, or NULL.
const char *life_former_name(void);

#pragma GCC visibility pop
