// The private C library's streams. A thread may hold one's lock for good: it waits for input, has faulted,
// has been stopped at the exit, or has stayed behind at a fork. The program must not wait for that.
#include <stdio.h>
#include <stdio_ext.h>

#include "base/clock.h"
#include "client/host/core/thread.h"
#include "client/host/libc.h"

struct stream_lock {
	int state, depth;
	uint64_t owner; // its control block
};

static struct {
	void (*lock_list)(void), (*unlock_list)(void), (*reset_list_lock)(void);
	FILE **list;
} glibc;

bool libc_streams_prepare(struct error *err)
{
	void (*enable_locks)(void);
	if (!libc_find(&enable_locks, "_IO_enable_locks", err))
		return false;
	enable_locks();
	return libc_find(&glibc.lock_list, "_IO_list_lock", err) &&
	       libc_find(&glibc.unlock_list, "_IO_list_unlock", err) &&
	       libc_find(&glibc.reset_list_lock, "_IO_list_resetlock", err) &&
	       libc_find(&glibc.list, "_IO_list_all", err);
}

static void flush(FILE *stream)
{
	for (int64_t deadline = monotonic_ns() + NS_PER_SECOND; ftrylockfile(stream) != 0;
	     sleep_ns(NS_PER_MS / 10))
		if (monotonic_ns() > deadline)
			return;
	fflush_unlocked(stream);
	funlockfile(stream);
}

void libc_streams_flush(void)
{
	if (!host.is_private)
		return;
	glibc.lock_list();
	for (FILE *stream = *glibc.list; stream; stream = stream->_chain)
		if (__fpending(stream))
			flush(stream);
	glibc.unlock_list();
}

static void unlock_for(FILE *stream, uint64_t owner)
{
	const volatile struct stream_lock *lock = stream->_lock;
	while (lock && lock->owner == owner)
		funlockfile(stream);
}

void libc_streams_abandon(const struct host_thread *thread)
{
	if (!thread->private_fs)
		return;
	// These come first, since a thread may be waiting for them with the list locked.
	unlock_for(stdout, thread->private_fs);
	unlock_for(stderr, thread->private_fs);
	glibc.lock_list();
	for (FILE *stream = *glibc.list; stream; stream = stream->_chain)
		unlock_for(stream, thread->private_fs);
	glibc.unlock_list();
}

void libc_streams_reset_list(void)
{
	if (host.is_private)
		glibc.reset_list_lock();
}

void libc_streams_reset_locks(void)
{
	libc_streams_reset_list();
	for (FILE *stream = host.is_private ? *glibc.list : NULL; stream; stream = stream->_chain)
		if (stream->_lock)
			*(struct stream_lock *)stream->_lock = (struct stream_lock){ 0 };
}

// What other threads had yet to write is theirs.
void libc_streams_after_fork(void)
{
	libc_streams_reset_locks();
	for (FILE *stream = host.is_private ? *glibc.list : NULL; stream; stream = stream->_chain)
		if (__fpending(stream))
			__fpurge(stream);
}
