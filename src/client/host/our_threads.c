// Threads that the host or a client starts. The program's signals never come to them.
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/threads.h"

enum { SIGNAL_OF_SETUID = 33 };

struct birth_plan {
	void *(*run)(void *user);
	void *user;
	struct host_thread *thread;
	uint32_t has_started; // futex
};

static void set_mask(uint64_t mask, uint64_t *old_ret)
{
	RAW(rt_sigprocmask, SIG_SETMASK, &mask, old_ret, sizeof(mask));
}

void thread_allow_counter(void)
{
	if (host_may_call(__NR_prctl))
		RAW(prctl, PR_SET_TSC, PR_TSC_ENABLE);
}

static void depart(void *user)
{
	(void)user;
	thread_retire();
}

static void *run_thread(void *user)
{
	struct birth_plan *shared = user, plan = *shared;
	void *result;
	plan.thread->tid = (pid_t)RAW(gettid, 0);
	set_mask(ASYNCHRONOUS_SIGNALS, NULL);
	thread_allow_counter();
	thread_join(plan.thread);
	thread_open();
	__atomic_store_n(&shared->has_started, 1, __ATOMIC_RELEASE);
	RAW(futex, &shared->has_started, FUTEX_WAKE_PRIVATE, 1);
	pthread_cleanup_push(depart, plan.thread);
	result = plan.run(plan.user);
	pthread_cleanup_pop(true);
	return result;
}

// The lock is held until the thread is known by its id, so that no stop takes it for the program's.
int stylet_create_thread(thread_creator *create, pthread_t *id_ret, const pthread_attr_t *attributes,
			 void *(*run)(void *user), void *user)
{
	uint64_t mask = 0, action[4];
	thread_open();
	host_lock();
	struct birth_plan plan = { run, user, host_may_call(__NR_clone3) ? threads_add(0, true) : NULL, 0 };
	int result = EAGAIN;
	if (plan.thread) {
		set_mask(ASYNCHRONOUS_SIGNALS, &mask);
		// With its first thread, glibc installs a handler that must remain the program's library's.
		RAW(rt_sigaction, SIGNAL_OF_SETUID, 0, action, sizeof(mask));
		result = create(id_ret, attributes, run_thread, &plan);
		if (host.is_private)
			RAW(rt_sigaction, SIGNAL_OF_SETUID, action, 0, sizeof(mask));
		while (result == 0 && !__atomic_load_n(&plan.has_started, __ATOMIC_ACQUIRE))
			RAW(futex, &plan.has_started, FUTEX_WAIT_PRIVATE, 0);
		set_mask(mask, NULL);
	}
	if (plan.thread && result != 0)
		threads_remove(plan.thread);
	host_unlock();
	thread_close();
	return result;
}

struct chore {
	void (*run)(void *user);
	void *user;
};

static void *run_chore(void *user)
{
	struct chore chore = *(struct chore *)user;
	free(user);
	chore.run(chore.user);
	return NULL;
}

bool thread_spawn(void (*run)(void *user), void *user)
{
	struct chore *chore = allocate(1, sizeof(*chore));
	*chore = (struct chore){ run, user };
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, host_stack_bytes());
	pthread_t id;
	// In a private host, pthread_create() comes back to the function above.
	int result = host.is_private
			     ? pthread_create(&id, &attributes, run_chore, chore)
			     : stylet_create_thread(pthread_create, &id, &attributes, run_chore, chore);
	pthread_attr_destroy(&attributes);
	if (result != 0)
		free(chore);
	return result == 0;
}

void thread_await_end(pid_t tid)
{
	for (int64_t deadline = monotonic_ns() + NS_PER_SECOND;
	     RAW(tgkill, host.pid, tid, 0) == 0 && monotonic_ns() < deadline;)
		sleep_ns(NS_PER_MS / 10);
}
