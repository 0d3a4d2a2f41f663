// A clone is made by the trampoline, not here, because the child may go on from another stack. All signals
// wait from the hook before it until the hook after, and %r9, which no clone reads, tells the child its
// block.
#include "agent/syscalls/spawn.h"

#include <linux/fcntl.h>
#include <linux/sched.h>

#include "agent/core/arenas.h"
#include "agent/core/events.h"
#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/returns/calls.h"
#include "agent/signals/signals.h"
#include "agent/syscalls/life.h"
#include "agent/watch/watch.h"

static bool read_clone(const struct hook *hook, struct clone_args *clone_ret)
{
	const uint64_t *argument = hook->registers.value;
	*clone_ret = (struct clone_args){ 0 };
	switch ((int)argument[RAX]) {
	case __NR_clone3:
		return safe_copy(clone_ret, (void *)argument[RDI], CLONE_ARGS_SIZE_VER0);
	case __NR_clone:
		*clone_ret = (struct clone_args){ .flags = (uint32_t)argument[RDI], .stack = argument[RSI] };
		return true;
	case __NR_vfork:
		clone_ret->flags = CLONE_VM | CLONE_VFORK;
		return true;
	default:
		return true;
	}
}

static void prepare_child(struct thread *child, struct thread *parent, const struct clone_args *clone)
{
	child->pending = PENDING_THREAD;
	child->clone_flags = clone->flags;
	child->is_sharer = !(clone->flags & CLONE_THREAD);
	child->is_lent = clone->flags & CLONE_VFORK;
	child->saved_r9 = parent->saved_r9;
	child->saved_mask = parent->saved_mask;
	child->holds_signals = parent->holds_signals;
	child->blocked = parent->blocked;
	child->actions = parent->actions;
	if (!(clone->flags & CLONE_SIGHAND)) {
		child->own_actions = *parent->actions;
		child->actions = &child->own_actions;
	}
	if (clone->flags & CLONE_VFORK)
		child->alternate_stack = parent->alternate_stack;
	if (!clone->stack)
		calls_inherit(child, parent);
	if (agent.host)
		agent.host->child_coming(child, !child->is_sharer ? BORN_THREAD
						: child->is_lent  ? BORN_LENT
								  : BORN_SHARER);
}

// Until it has its own block, a child would judge a kept signal by its parent's state. So those that the
// program blocks really are blocked, unless a trampoline could fault on a watched stack.
static void block_for_child(const struct thread *parent, const struct hook *hook,
			    const struct clone_args *clone)
{
	if (parent->holds_signals && parent->blocked && !agent.translator &&
	    !pages_are_near(hook->registers.value[RSP]) && !pages_are_near(clone->stack + clone->stack_size))
		signals_set_mask(SIG_BLOCK, parent->blocked, NULL);
}

// A child that gets no block must not inherit this one, so the call is made as an idle thread.
static enum verdict clone_unprobed(struct thread *thread)
{
	count_loss(LOSS_THREAD);
	count_loss(LOSS_THREAD);
	arenas_disarm_traps();
	thread_leave(thread);
	if (thread->holds_signals)
		signals_set_mask(SIG_SETMASK, thread->saved_mask | thread->blocked, NULL);
	return VERDICT_PASS;
}

enum verdict before_clone(struct thread *thread, struct hook *hook)
{
	struct clone_args clone;
	if (!read_clone(hook, &clone))
		return VERDICT_PASS;
	if (!signals_hold(thread))
		return VERDICT_RESTART;
	thread->clone_flags = clone.flags;
	thread->saved_r9 = hook->registers.value[R9];
	if (clone.flags & CLONE_VM) {
		thread->child = thread_take();
		// Translated code cannot run without a block and its signal stack.
		if (agent.translator && (!thread->child || !seccomp_allows(CALL(sigaltstack, 1)) ||
					 !agent.translator->has_room_for(thread->child->index + 1))) {
			if (thread->child)
				thread_give_back(thread->child);
			signals_release(thread);
			agent.give_way(thread, hook, OBSTACLE_THREAD);
			return finish(hook, -EAGAIN);
		}
		// An idle thread runs no exit events, so clients are ended while they can be.
		if (!thread->child && agent.host) {
			signals_release(thread);
			agent.give_way(thread, hook, OBSTACLE_THREAD);
			if (!signals_hold(thread))
				return VERDICT_RESTART;
		}
		if (!thread->child)
			return clone_unprobed(thread);
		prepare_child(thread->child, thread, &clone);
		block_for_child(thread, hook, &clone);
		thread->pending = PENDING_THREAD;
	} else {
		if (agent.host)
			agent.host->before_fork();
		// The child gets a whole copy of what the lock guards.
		agent_lock();
		__atomic_fetch_add(&agent.shared->forks_unheard, 1, __ATOMIC_SEQ_CST);
		thread->child = thread;
		thread->pending = PENDING_FORK;
	}
	hook->registers.value[R9] = (uint64_t)thread->child;
	return VERDICT_WATCH;
}

static void start_child(struct thread *thread, enum pending_call pending)
{
	bool is_probed = pending == PENDING_FORK ? threads_after_fork(thread) : thread_enter(thread);
	if (thread->clone_flags & CLONE_CLEAR_SIGHAND)
		signals_take_over(thread->actions, 0);
	if (pending == PENDING_FORK)
		watch_after_fork(thread);
	if (is_probed) {
		signals_release(thread);
		life_begin(thread);
		if (agent.host && pending == PENDING_FORK)
			agent.host->after_fork(true);
		else if (agent.host)
			agent.host->thread_began();
		return;
	}
	if (pending == PENDING_FORK) {
		count_missed_process();
		arenas_disarm_traps();
		thread_leave(thread);
	}
	if (thread->holds_signals)
		signals_set_mask(SIG_SETMASK, thread->saved_mask | thread->blocked, NULL);
}

static bool could_start_anew(void)
{
	static const int16_t needed[] = { __NR_openat,         __NR_mmap,         __NR_mremap,
					  __NR_close,          __NR_rt_sigaction, __NR_sigaltstack,
					  __NR_rt_sigprocmask, __NR_futex };
	for (size_t i = 0; i < sizeof(needed) / sizeof(*needed); i++)
		if (!seccomp_allows(&(struct system_call){ .number = needed[i] }))
			return false;
	return seccomp_allows(CALL(mmap, 0, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, 3));
}

// A new program inherits which signals are ignored, so for the moment the kept ones really are.
static uint64_t ignored_kept_signals(const struct thread *thread)
{
	uint64_t ignored = 0;
	for (int number = 1; number < SIGNAL_COUNT; number++)
		if ((SIGNAL_BIT(number) & KEPT_SIGNALS) && thread->actions->of[number].sa_handler == SIG_IGN)
			ignored |= SIGNAL_BIT(number);
	return ignored;
}

enum verdict before_exec(struct thread *thread, struct hook *hook)
{
	const uint64_t *argument = hook->registers.value;
	bool has_directory = (int)argument[RAX] == __NR_execveat;
	int directory = has_directory ? (int)argument[RDI] : AT_FDCWD;
	char path[MAILBOX_DATA_BYTES];
	int64_t length = safe_copy_string(path, argument[has_directory ? RSI : RDI], sizeof(path));
	// A search of PATH tries many names that are not there.
	if (length < 0 || length == sizeof(path) ||
	    (length && SYS(faccessat, directory, (uint64_t)path) == -ENOENT))
		return VERDICT_PASS;
	if (agent.host)
		agent.host->before_exec(directory, path, argument[has_directory ? R10 : RDX]);
	struct agent_request request = { .kind = REQUEST_EXEC,
					 .arguments = { directory, could_start_anew() } };
	if (agent.shared->state == RUN_ACTIVE && mailbox_ask(thread, &request, path) < 0)
		count_missed_process();
	if (!signals_hold(thread))
		return VERDICT_RESTART;
	signals_give_back(thread->actions, ignored_kept_signals(thread));
	if (thread->holds_signals)
		signals_set_mask(SIG_SETMASK, thread->saved_mask | thread->blocked, NULL);
	return VERDICT_WATCH;
}

static void after_failed_exec(struct thread *thread)
{
	if (thread->blocked && !thread->slots_ready)
		signals_set_mask(SIG_UNBLOCK, KEPT_SIGNALS & ~thread->really_blocked, NULL);
	if (ignored_kept_signals(thread))
		signals_take_over(thread->actions, 0);
	if (agent.host)
		agent.host->exec_failed();
	mailbox_ask(thread, &(struct agent_request){ .kind = REQUEST_EXEC_FAILED }, NULL);
}

void hook_after_syscall(struct thread *thread, struct hook *hook)
{
	int64_t result = (int64_t)hook->registers.value[RAX];
	enum pending_call pending = thread->pending;
	if (pending == PENDING_NOTHING) {
		after_failed_exec(thread);
		return;
	}
	thread->pending = PENDING_NOTHING;
	hook->registers.value[R9] = thread->saved_r9;
	if (pending == PENDING_FORK)
		agent_unlock();
	if (result == 0) {
		start_child(thread, pending);
		return;
	}
	if (pending == PENDING_FORK && result < 0)
		__atomic_fetch_sub(&agent.shared->forks_unheard, 1, __ATOMIC_SEQ_CST);
	if (pending == PENDING_THREAD && (result < 0 || (thread->clone_flags & CLONE_VFORK))) {
		if (agent.host)
			agent.host->child_gone(thread->child);
		thread_give_back(thread->child);
	}
	if (pending == PENDING_FORK && agent.host)
		agent.host->after_fork(false);
	signals_release(thread);
}

void hook_thread_exit(struct thread *thread, int status)
{
	life_end(thread);
	if (agent.host)
		agent.host->thread_ending(status);
	signals_set_mask(SIG_BLOCK, ~0ULL, NULL);
	// A signal for the whole process must not end with this thread.
	for (uint64_t ready = thread->slots_ready; ready; ready &= ready - 1) {
		const siginfo_t *info = &block_of(thread)->queue[__builtin_ctzll(ready)].info;
		int64_t pid = thread->view.context.pid;
		if (info->si_code != SI_TKILL &&
		    SYS(rt_sigqueueinfo, pid, info->si_signo, (uint64_t)info) < 0)
			SYS(kill, pid, info->si_signo);
	}
	// Coroutines that this thread began may go on in another.
	if (thread->view.calls_top != block_of(thread)->calls)
		calls_spill(thread);
	events_end(thread);
	// A vfork child's block is given back by its parent.
	uint32_t not_ours;
	free_block_and_exit(thread->is_lent ? &not_ours : &agent.block_taken[thread->index], status);
}
