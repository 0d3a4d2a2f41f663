// Stops the process's other threads, by ptrace from a helper that shares its memory, so that no system call
// of theirs is cut short.
#pragma once

#include "client/host/core/thread.h"
#include "process/stopping.h"

// A stop, during which the calling thread may work. They nest, and need host_lock().
struct stopped_process *world_begin(struct error *err);
// The same for the host's other threads, in place of the program's. It does not nest.
struct stopped_process *world_begin_for_ours(struct error *err);
// `work` runs in the helper. It may change the threads' states and use the host's heap, but no other lock,
// and so no stream. Without other threads it is just called.
void world_do(void (*work)(struct stopped_process *others, void *user), void *user);
void world_end(void);
// Sends the stopped threads to code that never returns.
void world_banish(void (*place)(void));
// Lets threads run on while they are in our code. Returns whether all are out.
bool world_settle(void);
// NULL for a thread that has no block.
struct host_thread *world_thread_of(const struct tracee *tracee);

// For dr_suspend_all_other_threads(): they stay stopped, outside the host's own code, until world_resume().
// NULL on failure.
struct stopped_process *world_suspend(struct error *err);
void world_resume(void);

// Tries for a second to stop them all outside our code. If the clients are about to end, threads that spend
// their time in callbacks are kept from new ones. Unless NULL is returned, host_lock() is held.
struct stopped_process *world_begin_settled(bool is_for_end, bool *is_settled_ret, struct error *err);

// A thread can have one tracer, and a helper must not outlast an exec. So from the first of these, which
// needs host_lock(), to the second, stops and other threads' execs wait.
void world_exec_begins(struct host_thread *thread);
void world_exec_failed(struct host_thread *thread);
void world_after_fork(void);
