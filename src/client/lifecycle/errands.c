// Runs the host's own work on a thread: one of the program's, or one that another process has started for it.
#include <linux/futex.h>
#include <string.h>

#include "client/boot/raw.h"
#include "client/host/core/machine.h"
#include "client/host/libc.h"
#include "client/host/threads.h"
#include "client/lifecycle/internal.h"

// A thread can have one tracer. The wait is bounded, since the sender may have died.
bool host_await_release(const struct boot_reply *reply)
{
	enum { MOST_NAPS = 25000 };
	const struct timespec nap = { .tv_nsec = 200000 };
	for (int naps = 0; naps < MOST_NAPS && !__atomic_load_n(&reply->is_released, __ATOMIC_ACQUIRE);
	     naps++)
		RAW(nanosleep, &nap, 0);
	return __atomic_load_n(&reply->is_released, __ATOMIC_ACQUIRE);
}

void host_reply(struct boot_reply *reply, bool ok, const struct error *err)
{
	if (!ok)
		memcpy(reply->message, err->message, sizeof(reply->message));
	__atomic_store_n(&reply->state, ok ? REPLY_DONE : REPLY_FAILED, __ATOMIC_RELEASE);
	RAW(futex, &reply->state, FUTEX_WAKE, 1);
	for (;;)
		RAW(exit, 0);
}

struct chore {
	void (*work)(void *user);
	void *user;
};

static void run_open(struct hook *hook, void *user)
{
	const struct chore *chore = user;
	(void)hook;
	thread_open();
	chore->work(chore->user);
	thread_close();
}

void host_run_inside(void (*work)(void *user), void *user)
{
	host.agent->run_inside(run_open, &(struct chore){ work, user });
}

bool host_run_as_ours(void (*work)(void *user), void *user)
{
	// What it has inherited is another thread's.
	write_gs(host.idle_gs);
	thread_allow_counter();
	pid_t tid = (pid_t)RAW(gettid, 0);
	write_fs(libc_thread_create(tid));
	host_lock();
	struct host_thread *thread = threads_add(tid, true);
	host_unlock();
	if (!thread)
		return false;
	thread_join(thread);
	host_run_inside(work, user);
	thread_retire();
	return true;
}
