// Watches. Each is a set of cells, runs of the program's bytes, which either the CPU's slots or page
// protection guard.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

// Every thread comes here before it runs the program's code. The first sets the watches.
void watch_begin(struct thread *thread);
// A module has come or gone.
void watch_modules_changed(struct thread *thread, bool has_gone);
void watch_after_fork(struct thread *thread);
void watch_forget(void);
// The thread's `interruption` is set for these two.
void watch_slot_hit(struct thread *thread, struct registers *registers, uint32_t slot, uint64_t address);
void watch_step_hit(struct thread *thread, struct registers *registers, const struct step *step);
// A handler's or the agent's own accesses fire nothing.
void watch_own_slot_hit(struct thread *thread, uint32_t slot);
void watch_own_step(struct thread *thread, const struct step *step);

// Whether a few pushes and pops there could fault.
bool pages_are_near(uint64_t sp);
// After a fault: opens the page for one instruction. False if the fault is the program's own.
bool pages_begin_step(struct thread *thread, struct sigcontext *machine, uint64_t address);
// Also for a step that a signal cuts short.
void pages_end_step(struct thread *thread, struct sigcontext *machine);
// Ends all protection for good, if the address is on a watched page or is 0.
bool pages_give_up(uint64_t address);
// For the calling thread. By default it could not even read what only its writes are watched for.
void keys_shut(void);

#pragma GCC visibility pop
