#include "client/host/nudges.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/threads.h"
#include "client/host/upcalls.h"
#include "client/inject/beacon.h"

_Static_assert(sizeof(struct nudge) == sizeof(siginfo_t), "it is sent as one");

static bool is_wanted;
static pid_t listener;

static struct {
	struct lock lock;
	int64_t number; // 0 once it is made
	uint64_t arguments[3];
} identity_call;

static void make_identity_call(void)
{
	const uint64_t *argument = identity_call.arguments;
	int64_t number = __atomic_load_n(&identity_call.number, __ATOMIC_ACQUIRE);
	if (!number)
		return;
	raw_call(number, argument[0], argument[1], argument[2], 0, 0, 0);
	__atomic_store_n(&identity_call.number, 0, __ATOMIC_RELEASE);
}

// It is not waited for long, since its nudge may be waiting for this thread.
void nudges_change_identity(int64_t number, const uint64_t arguments[6])
{
	enum { MOST_NAPS = 20000 };
	static const struct timespec nap = { .tv_nsec = 50000 };
	if (!listener || thread_self()->is_sharer || !host_may_call(__NR_tgkill) ||
	    !host_may_call(__NR_nanosleep))
		return;
	lock_take(&identity_call.lock);
	copy_plainly(identity_call.arguments, arguments, sizeof(identity_call.arguments));
	__atomic_store_n(&identity_call.number, number, __ATOMIC_RELEASE);
	RAW(tgkill, host.pid, listener, NUDGE_SIGNAL);
	for (int i = 0; i < MOST_NAPS && __atomic_load_n(&identity_call.number, __ATOMIC_ACQUIRE); i++)
		RAW(nanosleep, &nap);
	lock_release(&identity_call.lock);
}

static void listen_for_nudges(void *user)
{
	const uint64_t wanted = SIGNAL_BIT(NUDGE_SIGNAL);
	pid_t self = thread_self()->tid;
	(void)user;
	prctl(PR_SET_NAME, LISTENER_NAME "nudges");
	__atomic_store_n(&listener, self, __ATOMIC_RELEASE);
	while (__atomic_load_n(&listener, __ATOMIC_ACQUIRE) == self) {
		struct nudge nudge = { 0 };
		RAW(rt_sigtimedwait, &wanted, &nudge, 0, sizeof(wanted));
		make_identity_call();
		if (nudge.signal != NUDGE_SIGNAL || nudge.code != SI_QUEUE)
			continue;
		while (__atomic_load_n(&host.stage, __ATOMIC_ACQUIRE) == HOST_SETTING_UP)
			sleep_ns(NS_PER_MS);
		bool is_taken = host.stage != HOST_ENDING &&
				host.upcalls->nudge(thread_self(), nudge.client, nudge.argument);
		char name[32];
		snprintf(name, sizeof(name), ACKNOWLEDGEMENT, nudge.token,
			 is_taken ? NUDGE_TAKEN : NUDGE_UNWANTED);
		if (nudge.token < NUDGE_TOKENS)
			prctl(PR_SET_NAME, name);
	}
}

void nudges_listen(void)
{
	host_lock();
	is_wanted = true;
	if (!listener && !thread_spawn(listen_for_nudges, NULL))
		host_tell(SEVERITY_WARNING, "cannot start the thread that takes nudges");
	else
		while (!__atomic_load_n(&listener, __ATOMIC_ACQUIRE))
			RAW(sched_yield, 0);
	host_unlock();
}

bool nudges_send_own(client_id_t client, uint64_t argument)
{
	struct nudge nudge;
	for (size_t i = 0; i < sizeof(nudge); i++)
		((volatile char *)&nudge)[i] = 0;
	nudge.signal = NUDGE_SIGNAL;
	nudge.code = SI_QUEUE;
	nudge.argument = argument;
	nudge.client = client;
	nudge.token = NUDGE_TOKENS;
	return listener && RAW(rt_tgsigqueueinfo, host.pid, listener, NUDGE_SIGNAL, &nudge) == 0;
}

// DynamoRIO's own drnudgeunix sends SIGILL, with its actions in place of an errno.
bool nudges_take_foreign(const void *info)
{
	enum { VERSION_SHIFT = 28, FOR_CLIENT = 1 << 18 };
	const struct nudge *foreign = info;
	if (foreign->signal != SIGILL || foreign->code != SI_QUEUE ||
	    (foreign->error >> VERSION_SHIFT & 3) != 1)
		return false;
	if (foreign->error & FOR_CLIENT)
		nudges_send_own(foreign->unused, foreign->pid | (uint64_t)foreign->uid << 32);
	return true;
}

void nudges_after_fork(void)
{
	listener = 0;
	identity_call.lock.state = identity_call.number = 0;
	if (is_wanted)
		nudges_listen();
}

void nudges_stop(void)
{
	pid_t stopping = __atomic_exchange_n(&listener, 0, __ATOMIC_ACQ_REL);
	is_wanted = false;
	if (!stopping || stopping == thread_self()->tid)
		return;
	RAW(tgkill, host.pid, stopping, NUDGE_SIGNAL);
	thread_await_end(stopping);
}
