// Tells the parts of the interface and the clients what happens, in the right order. None of these is called
// under host_lock().
#pragma once

#include "client/host/upcalls.h"

extern const struct upcalls lifecycle_upcalls;

// In the child of a fork: before its other threads are started again, and after.
void events_after_fork(void);
void events_forked(struct host_thread *thread);
void events_attached(void);
void events_detaching(void);
// After the threads' ends. It then forgets all registrations, so that a new host can be set up.
void events_exit(void);
// Whether any client would notice: other threads need not be stopped at the exit otherwise.
bool events_want_exit(void);
bool events_want_thread_end(void);
