#include "process/stopping.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static int compare_tids(const void *left, const void *right)
{
	return ((const struct tracee *)left)->tid - ((const struct tracee *)right)->tid;
}

static void forget_the_gone(struct stopped_process *process)
{
	// They are nearly in order, and qsort() could wait for a lock that a stopped thread holds.
	struct tracee *threads = process->threads.items;
	size_t kept = 0;
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tracee thread = threads[i];
		if (thread.is_gone)
			continue;
		size_t at = kept++;
		for (; at && threads[at - 1].tid > thread.tid; at--)
			threads[at] = threads[at - 1];
		threads[at] = thread;
	}
	process->threads.count = kept;
}

// The threads being seized, for the signal handler.
static const pid_list *volatile seizing;
static volatile pid_t seizing_leader;

static void reap_seized(int signal)
{
	int saved_errno = errno;
	vector_each(tid, seizing) {
		siginfo_t info = { 0 };
		// For a tracer, waitid() reports stops whatever it is asked for.
		if (*tid != seizing_leader &&
		    waitid(P_PID, (id_t)*tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
		    info.si_pid && info.si_code != CLD_TRAPPED)
			waitid(P_PID, (id_t)*tid, &info, WEXITED | WNOHANG | __WALL);
	}
	errno = saved_errno;
	(void)signal;
}

// Seizing waits for an exec that is under way, and that waits for us to reap the threads seized before.
static bool seize_new_threads(struct stopped_process *process, const pid_list *tids, struct error *err)
{
	size_t known = process->threads.count;
	struct sigaction before;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	vector_reserve(&process->threads, tids->count);
	seizing = tids;
	seizing_leader = process->pid;
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap_seized }, &before);
	// The signal for such a thread's end may have been taken already, so a timer repeats it.
	timer_t timer;
	// The handler asks after each thread, and must leave time for the seizing.
	struct timespec period = timespec_of(10 * NS_PER_MS + (int64_t)tids->count * NS_PER_MS / 10);
	bool has_timer =
		timer_create(CLOCK_MONOTONIC,
			     &(struct sigevent){ .sigev_signo = SIGCHLD, .sigev_notify = SIGEV_SIGNAL },
			     &timer) == 0;
	if (has_timer)
		timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
	pthread_sigmask(SIG_UNBLOCK, &child, NULL);
	bool ok = true;
	for (size_t i = 0; ok && i < tids->count; i++) {
		struct tracee thread = { .tid = tids->items[i] };
		if ((known &&
		     bsearch(&thread, process->threads.items, known, sizeof(thread), compare_tids)) ||
		    (process->spares && process->spares(thread.tid)))
			continue;
		vector_push(&process->threads, thread);
		if (ptrace(PTRACE_SEIZE, thread.tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
			continue;
		process->threads.count--;
		fail_os(err, "cannot trace thread %d", thread.tid);
		ok = has_ended(thread.tid);
	}
	if (has_timer)
		timer_delete(timer);
	pthread_sigmask(SIG_BLOCK, &child, NULL);
	sigaction(SIGCHLD, &before, NULL);
	return ok;
}

static bool stop_new_threads(struct stopped_process *process, bool *found_ret, struct error *err)
{
	pid_list tids = { 0 };
	size_t known = process->threads.count;
	bool ok = (proc_threads(process->pid, &tids) ||
		   fail_os(err, "cannot list the threads of process %d", process->pid)) &&
		  seize_new_threads(process, &tids, err);
	vector_free(&tids);
	*found_ret = process->threads.count > known;
	for (size_t i = known; i < process->threads.count; i++)
		tracee_interrupt(process->threads.items[i].tid);
	int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
	for (size_t i = known; i < process->threads.count; i++)
		ok &= tracee_await_interruption(&process->threads.items[i], deadline, err);
	forget_the_gone(process);
	return ok;
}

bool process_stop(struct stopped_process *process, struct error *err)
{
	for (bool found = true; found;)
		if (!stop_new_threads(process, &found, err))
			return false;
	errno = ESRCH;
	return process->threads.count || process->spares ||
	       fail_os(err, "cannot stop process %d", process->pid);
}

bool process_nudge(struct stopped_process *process, bool (*wants_to_run)(void *user, struct tracee *tracee),
		   void *user, size_t *count_ret, struct error *err)
{
	enum { MOMENT_NS = 20000 };
	VECTOR(struct tracee *) running = { 0 };
	vector_each(thread, &process->threads)
		if (wants_to_run(user, thread))
			vector_push(&running, thread);
	*count_ret = running.count;
	if (running.count == 0)
		return true;
	// Traced, a thread would stop again at once for any signal that has come meanwhile.
	vector_each(thread, &running) {
		tracee_settle(*thread);
		(*thread)->is_gone = !(*thread)->is_suspended;
		if ((*thread)->is_suspended)
			ptrace(PTRACE_CONT, (*thread)->tid, 0, 0);
		else
			tracee_release(*thread);
	}
	sleep_ns(MOMENT_NS);
	vector_each(thread, &running)
		if (!(*thread)->is_gone)
			tracee_interrupt((*thread)->tid);
	bool ok = true;
	int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
	vector_each(thread, &running)
		ok &= (*thread)->is_gone || tracee_await_interruption(*thread, deadline, err);
	vector_free(&running);
	forget_the_gone(process);
	return ok && process_stop(process, err);
}

void process_release_one(struct stopped_process *process, pid_t tid)
{
	vector_each(thread, &process->threads) {
		thread->is_gone = thread->tid == tid;
		if (thread->is_gone)
			tracee_release(thread);
	}
	forget_the_gone(process);
}

void process_release(struct stopped_process *process)
{
	vector_each(thread, &process->threads)
		tracee_release(thread);
	vector_free(&process->threads);
}

bool process_await_sent(struct stopped_process *process, uint64_t end, struct error *err)
{
	bool ok = true;
	for (bool is_running = true; is_running;) {
		is_running = false;
		vector_each(thread, &process->threads)
			if (thread->stops_left)
				ptrace(PTRACE_SYSCALL, thread->tid, 0, 0);
		int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
		vector_each(thread, &process->threads) {
			struct machine_state state = { 0 };
			if (!thread->stops_left)
				continue;
			if (!tracee_await_syscall(thread, deadline, &state, err)) {
				ok = false;
				thread->stops_left = 0;
			} else if (state_pc(&state) == end && --thread->stops_left == 0) {
				state_set_thread_base(&thread->state, state_thread_base(&state));
				tracee_settle(thread);
			}
			is_running |= thread->stops_left > 0;
		}
	}
	return ok;
}
