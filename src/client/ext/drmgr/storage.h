// drmgr's part in a thread's life.
#pragma once

#include "client/host/core/thread.h"

// Before and after the thread init event, and after the thread exit event.
void contexts_prepare(struct host_thread *thread);
void contexts_begin(struct host_thread *thread);
void contexts_end(struct host_thread *thread);
bool contexts_are_used(void);

// Gives up all indexes.
void storage_forget(void);
// Undoes the calls of drmgr_init() that clients left standing.
void drmgr_forget(void);
bool storage_has_thread_field(int index);
bool storage_has_context_field(int index);
