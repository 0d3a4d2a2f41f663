// What the host tells the interface above it, which passes it on to clients. None is called under
// host_lock().
#pragma once

#include "client/host/core/thread.h"
#include "client/host/modules.h"

// At a start or an exit, one thread may run these for the others.
void events_thread_begin(struct host_thread *thread);
void events_thread_end(struct host_thread *thread);
// All of its segments are mapped, and unless it was there before the host, none of its code has run.
void events_module_loaded(struct loaded_module *module);
void events_module_unloading(struct loaded_module *module);
// Around a fork, for locks; the second is called in both processes.
void events_before_fork(void);
void events_after_fork(bool is_child);
// Under host_lock(), unlike the rest: the thread will never free its locks, or those that it took in its
// current hit.
void events_locks_abandoned(struct host_thread *thread, bool is_only_of_hit);
// In the child, with all locks free.
void events_forked(struct host_thread *thread);
void events_attached(void);
void events_detaching(void);
// After the threads' ends. It then forgets all registrations, so that a new host can be set up.
void events_exit(void);
// False if that client takes no nudges.
bool events_nudge(struct host_thread *thread, client_id_t client, uint64_t argument);
// Whether any client would notice: other threads need not be stopped at the exit otherwise.
bool events_want_exit(void);
bool events_want_thread_end(void);
