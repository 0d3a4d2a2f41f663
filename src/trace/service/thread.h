#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "base/error.h"

// The thread has all signals blocked, so a closed pipe or a file size limit is only an error from write().
static inline bool thread_start(pthread_t *thread_ret, void *(*run)(void *), void *argument,
				struct error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int cause = pthread_create(thread_ret, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = cause;
	return cause == 0 || fail_os(err, "cannot start a thread of the trace service");
}

#define LOCKED(mutex)                                                              \
	__attribute__((cleanup(scoped_unlock), unused)) pthread_mutex_t *locked_ = \
		(pthread_mutex_lock(mutex), mutex)

static inline void scoped_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}
