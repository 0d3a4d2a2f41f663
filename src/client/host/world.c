// The helper is a process with no exit signal, so the program's wait() passes it by. It borrows the calling
// thread's control blocks, so only one of the two runs at a time.
#include "client/host/world.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "client/boot/raw.h"
#include "client/host/core/heap.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/engine.h"
#include "client/host/sites.h"
#include "client/host/threads.h"

enum { HELPER_STACK_BYTES = 512 << 10, MOST_NUDGES = 40 };
enum turn { HELPER_GONE, HELPERS_TURN, CALLERS_TURN };

static struct {
	unsigned depth;
	struct stopped_process others;
	pid_t helper, caller;
	bool is_for_ours;
	uint32_t turn; // futex
	void (*work)(struct stopped_process *others, void *user);
	void *user;
	char *stack;
	uint64_t mask;
} world;

static void pass_turn(enum turn to, enum turn from)
{
	uint32_t turn = from;
	if (!__atomic_compare_exchange_n(&world.turn, &turn, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		return;
	RAW(futex, &world.turn, FUTEX_WAKE, 1);
	while (__atomic_load_n(&world.turn, __ATOMIC_ACQUIRE) == to)
		RAW(futex, &world.turn, FUTEX_WAIT, to);
}

// Until its first turn, it keeps off the thread data.
static int run_helper(void *user)
{
	const uint64_t default_action[4] = { 0 };
	(void)user;
	RAW(prctl, PR_SET_PDEATHSIG, SIGKILL);
	RAW(prctl, PR_SET_TSC, PR_TSC_ENABLE); // for its deadlines, whatever the program has chosen
	RAW(rt_sigaction, SIGCHLD, default_action, 0, sizeof(uint64_t));
	while (__atomic_load_n(&world.turn, __ATOMIC_ACQUIRE) == CALLERS_TURN)
		RAW(futex, &world.turn, FUTEX_WAIT, CALLERS_TURN);
	for (; world.work; pass_turn(CALLERS_TURN, HELPERS_TURN))
		world.work(&world.others, world.user);
	process_release(&world.others);
	return 0;
}

void world_do(void (*work)(struct stopped_process *others, void *user), void *user)
{
	world.work = work;
	world.user = user;
	if (world.helper > 0)
		pass_turn(HELPERS_TURN, CALLERS_TURN);
	else if (work)
		work(&world.others, user);
}

static bool is_spared(pid_t tid)
{
	const struct host_thread *thread = threads_count(true) ? threads_find(tid) : NULL;
	return tid == world.caller || (thread && thread->is_ours) != world.is_for_ours;
}

static bool has_others(void)
{
	pid_list tids = { 0 };
	bool has_any = false;
	if (host.is_confined || !proc_threads(host.pid, &tids))
		return threads_count(false) > !thread_self()->is_ours;
	vector_each(tid, &tids)
		has_any |= !is_spared(*tid);
	vector_free(&tids);
	return has_any;
}

struct attempt {
	struct error *err;
	bool ok;
};

static void stop_others(struct stopped_process *others, void *user)
{
	struct attempt *attempt = user;
	attempt->ok = process_stop(others, attempt->err);
}

// The thread that is on its way to an exec.
static struct host_thread *execer;

// The wait is bounded, since a signal handler may have led that thread elsewhere.
static void await_exec(void)
{
	int64_t deadline = monotonic_ns() + 2 * NS_PER_SECOND;
	for (const struct host_thread *other;
	     (other = __atomic_load_n(&execer, __ATOMIC_ACQUIRE)) && other != thread_self();
	     sleep_ns(NS_PER_MS))
		if (monotonic_ns() > deadline)
			execer = NULL;
}

void world_exec_begins(struct host_thread *thread)
{
	await_exec();
	execer = thread;
}

void world_exec_failed(struct host_thread *thread)
{
	__atomic_compare_exchange_n(&execer, &thread, NULL, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

void world_after_fork(void)
{
	execer = NULL;
}

static bool start_helper(struct error *err)
{
	static const int16_t needed[] = { __NR_clone, __NR_ptrace, __NR_prctl,        __NR_waitid,
					  __NR_wait4, __NR_openat, __NR_timer_create, __NR_rt_sigtimedwait };
	for (size_t i = 0; i < COUNT(needed); i++)
		if (!host_may_call(needed[i]))
			return fail(err, "the program's seccomp filter forbids it");
	await_exec();
	threads_lock_without_lent();
	host_unlock();
	if (!world.stack)
		world.stack = reallocate(NULL, HELPER_STACK_BYTES, 1);
	world.turn = CALLERS_TURN;
	const uint64_t all = UINT64_MAX;
	uint64_t mask = 0;
	RAW(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	world.helper = clone(run_helper, world.stack + HELPER_STACK_BYTES,
			     CLONE_VM | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID, NULL, NULL, NULL,
			     &world.turn);
	RAW(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof(mask));
	if (world.helper < 0)
		return fail_os(err, "cannot start a helper process");
	prctl(PR_SET_PTRACER, world.helper);
	struct attempt attempt = { err, false };
	fail(err, "the helper process has died");
	// No thread may be stopped within the heap.
	heap_hold();
	world_do(stop_others, &attempt);
	heap_release();
	return attempt.ok;
}

static struct stopped_process *begin(bool is_for_ours, struct error *err)
{
	const uint64_t blocked = ASYNCHRONOUS_SIGNALS;
	thread_open();
	if (world.depth++)
		return &world.others;
	world.others = (struct stopped_process){ .pid = host.pid, .spares = is_spared };
	world.caller = thread_self()->tid;
	world.is_for_ours = is_for_ours;
	world.helper = 0;
	world.mask = UINT64_MAX;
	if (!is_for_ours && !has_others())
		return &world.others;
	if (host_may_call(__NR_rt_sigprocmask))
		RAW(rt_sigprocmask, SIG_BLOCK, &blocked, &world.mask, sizeof(blocked));
	if (start_helper(err))
		return &world.others;
	world_end();
	fail_within(err, "cannot stop the program's other threads, which takes ptrace");
	return NULL;
}

struct stopped_process *world_begin(struct error *err)
{
	return begin(false, err);
}

struct stopped_process *world_begin_for_ours(struct error *err)
{
	return begin(true, err);
}

void world_end(void)
{
	if (--world.depth == 0) {
		if (world.helper > 0)
			RAW(prctl, PR_SET_PTRACER, *thread_ptracer(thread_self()));
		world_do(NULL, NULL);
		while (world.helper > 0 && RAW(wait4, world.helper, 0, __WALL) == -EINTR)
			continue;
		uint64_t unblocked = ~world.mask & ASYNCHRONOUS_SIGNALS;
		if (unblocked)
			RAW(rt_sigprocmask, SIG_UNBLOCK, &unblocked, 0, sizeof(unblocked));
	}
	thread_close();
}

// A signal that is on its way, even a fault, could lead a thread back.
static void banish(struct stopped_process *others, void *place)
{
	const uint64_t all = UINT64_MAX;
	vector_each(tracee, &others->threads) {
		ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all);
		state_divert(&tracee->state, (uint64_t)place, state_sp(&tracee->state));
		tracee->is_changed = true;
	}
}

void world_banish(void (*place)(void))
{
	world_do(banish, (void *)place);
}

struct host_thread *world_thread_of(const struct tracee *tracee)
{
	struct host_thread *thread = (struct host_thread *)state_thread_base(&tracee->state);
	if (host.stage != HOST_RUNNING && host.stage != HOST_ENDING)
		return threads_find(tracee->tid);
	return (uint64_t)thread == host.idle_gs ? NULL : thread;
}

static bool is_busy(void *user, struct tracee *tracee)
{
	const struct machine_state *state = &tracee->state;
	(void)user;
	return host.agent->is_busy(state_thread_base(state), state_pc(state), state_sp(state)) ||
	       (host.engine && host.engine->is_busy && host.engine->is_busy(tracee));
}

static void nudge_busy(struct stopped_process *others, void *user)
{
	size_t *busy = user;
	struct error ignored;
	for (int round = 0; round < MOST_NUDGES && *busy; round++)
		if (!process_nudge(others, is_busy, NULL, busy, &ignored))
			*busy = 1;
}

bool world_settle(void)
{
	size_t busy = 1;
	heap_hold();
	world_do(nudge_busy, &busy);
	heap_release();
	return busy == 0;
}

// A thread may need the locks to get out, so they are given up between attempts.
struct stopped_process *world_begin_settled(bool is_for_end, bool *is_settled_ret, struct error *err)
{
	for (int64_t deadline = monotonic_ns() + NS_PER_SECOND;; sleep_ns(NS_PER_MS)) {
		threads_lock_without_lent();
		struct stopped_process *others = world_begin(err);
		*is_settled_ret = others && world_settle();
		bool is_last = !others || *is_settled_ret || monotonic_ns() > deadline;
		if (is_for_end)
			sites_pause(!is_last);
		if (others && is_last)
			return others;
		if (others)
			world_end();
		host_unlock();
		if (!others)
			return NULL;
	}
}

struct stopped_process *world_suspend(struct error *err)
{
	bool is_settled;
	return world_begin_settled(false, &is_settled, err);
}

void world_resume(void)
{
	world_end();
	host_unlock();
}
