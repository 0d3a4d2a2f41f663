// What the host must do for its private C library, which knows nothing of the program's threads.
#pragma once

#include "client/host/core/thread.h"

// libc_threads.c

// Stores the address of one of the private C library's symbols.
bool libc_find(void *slot, const char *name, struct error *err);
bool libc_threads_prepare(struct error *err);
// A control block of the private C library, for a thread that it did not start; or 0. These work with any
// %fs.
uint64_t libc_thread_create(pid_t tid);
void libc_thread_destroy(uint64_t block);
// On the thread itself.
void libc_thread_finish(void);
void libc_threads_after_fork(void);

// libc_streams.c

bool libc_streams_prepare(struct error *err);
void libc_streams_flush(void);
// Unlocks those that the thread has locked.
void libc_streams_abandon(const struct host_thread *thread);
// For when the thread that has locked their list may never run again.
void libc_streams_reset_list(void);
// When no other thread is left to use a stream.
void libc_streams_reset_locks(void);
void libc_streams_after_fork(void);
