// The program's view of its handlers, masks and alternate stacks.
#include <linux/time_types.h>

#include "agent/core/hooks.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/signals/signals.h"

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

static int64_t real_sigaction(int number, const struct sigaction *action, struct sigaction *old_ret)
{
	return SYS(rt_sigaction, number, (uint64_t)action, (uint64_t)old_ret, sizeof(sigset_t));
}

int64_t signals_set_mask(int how, uint64_t mask, uint64_t *old_ret)
{
	return SYS(rt_sigprocmask, how, (uint64_t)&mask, (uint64_t)old_ret, sizeof(mask));
}

static bool is_kept(int number)
{
	return SIGNAL_BIT(number) & KEPT_SIGNALS;
}

// Whether the kernel's action is to be ours.
static bool is_caught(int number, const struct sigaction *wanted)
{
	return is_function(wanted) || is_kept(number) ||
	       (wanted->sa_handler == SIG_DFL && (SIGNAL_BIT(number) & agent.watched_signals));
}

// Gives the kernel our version of the action in the table.
static int64_t signals_install(const struct actions *actions, int number)
{
	const struct sigaction *wanted = &actions->of[number];
	struct sigaction real = { .sa_handler = (__sighandler_t)(uint64_t)signal_entry,
				  .sa_flags = wanted->sa_flags | SA_SIGINFO | SA_ONSTACK | SA_RESTORER,
				  .sa_restorer = (__sigrestore_t)(uint64_t)agent_restorer,
				  .sa_mask = wanted->sa_mask & ~KEPT_SIGNALS };
	if (is_kept(number)) {
		// With the mask left alone, a fault of our own is over without a system call.
		real.sa_mask = 0;
		real.sa_flags &= ~(unsigned long)SA_RESETHAND;
		real.sa_flags |= SA_NODEFER;
	}
	if (could_pile_up(number, wanted))
		real.sa_flags &= ~(unsigned long)SA_NODEFER;
	if (!is_function(wanted))
		real.sa_flags |= SA_RESTART;
	return real_sigaction(number, &real, NULL);
}

// Code that is not hooked may have read our handler and installed it again, with a restorer of its own.
static bool is_ours(const struct sigaction *real)
{
	return (uint64_t)real->sa_restorer == (uint64_t)agent_restorer ||
	       (uint64_t)real->sa_handler == (uint64_t)signal_entry;
}

static struct sigaction as_program_sees(const struct sigaction *wanted, const struct sigaction *real)
{
	struct sigaction action = *wanted;
	if (!is_function(real))
		action.sa_handler = real->sa_handler;
	return action;
}

// The kernel still decides for ignored and default actions, and resets a one-time handler.
static int64_t program_action(const struct actions *actions, int number, struct sigaction *action_ret)
{
	struct sigaction real;
	int64_t result = real_sigaction(number, NULL, &real);
	*action_ret = result == 0 && is_ours(&real) ? as_program_sees(&actions->of[number], &real) : real;
	return result;
}

void signals_take_over(struct actions *actions, uint64_t signals)
{
	for (int number = 1; number < SIGNAL_COUNT; number++) {
		struct sigaction action;
		if (!((signals | KEPT_SIGNALS) & SIGNAL_BIT(number)) ||
		    program_action(actions, number, &action) < 0)
			continue;
		actions->of[number] = action;
		if (is_caught(number, &action))
			signals_install(actions, number);
	}
}

void signals_give_back(struct actions *actions, uint64_t signals)
{
	for (int number = 1; number < SIGNAL_COUNT; number++) {
		struct sigaction real;
		// Setting an action that ignores a signal discards those that are pending, so the rest are
		// left alone.
		if (!(signals & SIGNAL_BIT(number)) || !is_caught(number, &actions->of[number]) ||
		    real_sigaction(number, NULL, &real) < 0 || !is_ours(&real))
			continue;
		struct sigaction action = as_program_sees(&actions->of[number], &real);
		real_sigaction(number, &action, NULL);
	}
}

static int64_t change_action(struct actions *actions, int number, struct sigaction action)
{
	// The flags that the kernel knows, and so reports back.
	const unsigned long known = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
				    SA_NODEFER | SA_RESETHAND | SA_EXPOSE_TAGBITS | SA_RESTORER;
	// The table keeps the last function, for a signal that is already on its way.
	if (!is_caught(number, &action))
		return real_sigaction(number, &action, NULL);
	action.sa_flags &= known;
	action.sa_mask &= ~UNBLOCKABLE;
	actions->of[number] = action;
	return signals_install(actions, number);
}

// Ignoring a signal discards it, from the thread's queue and from the process's. The kernel does not see a
// kept one ignored.
static void discard_pending(int number)
{
	const uint64_t set = SIGNAL_BIT(number);
	const struct __kernel_timespec now = { 0 };
	for (int queue = 0; queue < 2; queue++)
		SYS(rt_sigtimedwait, (uint64_t)&set, 0, (uint64_t)&now, sizeof(set));
}

// In each of these, a call that is bound to fail is passed on, so that the kernel chooses the errno.

enum verdict emulate_sigaction(struct thread *thread, struct hook *hook)
{
	const uint64_t *argument = hook->registers.value;
	int number = (int)argument[RDI];
	struct sigaction action, old;
	if (number < 1 || number >= SIGNAL_COUNT || (SIGNAL_BIT(number) & UNBLOCKABLE) ||
	    argument[R10] != sizeof(sigset_t) ||
	    (argument[RSI] && !safe_copy(&action, (void *)argument[RSI], sizeof(action))))
		return VERDICT_PASS;
	// An idle thread's signals do not wait for it to leave the agent, so it cannot hold the lock.
	if (!is_idle(thread))
		agent_lock();
	int64_t result = argument[RDX] ? program_action(thread->actions, number, &old) : 0;
	if (result == 0 && argument[RSI])
		result = change_action(thread->actions, number, action);
	if (!is_idle(thread))
		agent_unlock();
	if (result == -EFORBIDDEN)
		return VERDICT_PASS;
	if (result == 0 && argument[RSI] && action.sa_handler == SIG_IGN &&
	    (thread->really_blocked & SIGNAL_BIT(number)))
		discard_pending(number);
	if (result == 0 && argument[RDX] && !safe_copy((void *)argument[RDX], &old, sizeof(old)))
		result = -EFAULT;
	return finish(hook, result);
}

// The faults stay open: an asynchronous one is queued like any signal that comes while the agent runs.
bool signals_hold(struct thread *thread)
{
	thread->holds_signals = signals_set_mask(SIG_BLOCK, ~KEPT_SIGNALS, &thread->saved_mask) == 0;
	if (!__atomic_load_n(&thread->slots_ready, __ATOMIC_ACQUIRE))
		return true;
	if (thread->holds_signals)
		signals_set_mask(SIG_SETMASK, thread->saved_mask, NULL);
	return false;
}

static void forget_real_blocks(struct thread *thread)
{
	if (thread->really_blocked) {
		thread->really_blocked = 0;
		gate_refresh(thread);
	}
}

void signals_release(struct thread *thread)
{
	if (!thread->holds_signals)
		return;
	forget_real_blocks(thread);
	signals_set_mask(SIG_SETMASK, thread->saved_mask & ~KEPT_SIGNALS, NULL);
}

enum verdict emulate_sigprocmask(struct thread *thread, struct hook *hook)
{
	const uint64_t *argument = hook->registers.value;
	int how = (int)argument[RDI];
	uint64_t set = 0;
	if (argument[R10] != sizeof(set) ||
	    (argument[RSI] &&
	     ((unsigned)how > SIG_SETMASK || !safe_copy(&set, (void *)argument[RSI], sizeof(set)))))
		return VERDICT_PASS;
	if (!thread->blocked && (how == SIG_UNBLOCK || !(set & KEPT_SIGNALS)))
		return VERDICT_PASS;
	if (!signals_hold(thread))
		return VERDICT_RESTART;
	if (!thread->holds_signals)
		return VERDICT_PASS;

	uint64_t old = thread->saved_mask | thread->blocked, mask = old;
	if (argument[RSI])
		mask = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
	bool copied = !argument[RDX] || safe_copy((void *)argument[RDX], &old, sizeof(old));
	thread->saved_mask = mask;
	thread->blocked = mask & KEPT_SIGNALS;
	signals_release(thread);
	return finish(hook, copied ? 0 : -EFAULT);
}

// Whether a stack has room for a frame is for the kernel to say: it asks for more once AMX is permitted, or
// if it was started with strict_sas_size. So for a moment ours is made as small, and `call`, if any, is made.
static int64_t try_stack_size(struct thread *thread, size_t size, const struct system_call *call)
{
	enum { AMPLE_BYTES = 32 * 1024 }; // a frame with AMX's tiles takes 12 KB
	uint64_t mask;
	if (size >= AMPLE_BYTES || signals_set_mask(SIG_BLOCK, ~0ULL, &mask) < 0)
		return -EFORBIDDEN;
	stack_t ours = { .ss_sp = block_of(thread)->signal_stack, .ss_size = size };
	int64_t result = SYS(sigaltstack, (uint64_t)&ours);
	if (result == 0 && call)
		result = system_call(call);
	ours.ss_size = agent.signal_stack_bytes;
	SYS(sigaltstack, (uint64_t)&ours);
	signals_set_mask(SIG_SETMASK, mask, NULL);
	return result;
}

enum verdict emulate_feature_request(struct thread *thread, const struct system_call *call, struct hook *hook)
{
	size_t least = SIZE_MAX;
	agent_lock();
	for (uint32_t i = 0; i < agent.block_count; i++) {
		const struct thread *other = &agent_blocks[i]->head.thread;
		size_t size = other->alternate_stack.ss_size;
		if (agent.block_taken[i] && other->view.context.pid == thread->view.context.pid && size &&
		    size < least)
			least = size;
	}
	agent_unlock();
	return try_stack_size(thread, least, call) == -ENOSPC ? finish(hook, -ENOSPC) : VERDICT_PASS;
}

static int64_t change_stack(struct thread *thread, stack_t stack, uint64_t sp, bool is_new)
{
	unsigned mode = (unsigned)stack.ss_flags & ~SS_AUTODISARM;
	if (is_on_stack(&thread->alternate_stack, sp))
		return -EPERM;
	if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
		return -EINVAL;
	if (mode == SS_DISABLE)
		stack = (stack_t){ .ss_flags = stack.ss_flags };
	else if (stack.ss_size < MINSIGSTKSZ ||
		 (is_new && try_stack_size(thread, stack.ss_size, NULL) == -ENOMEM))
		return -ENOMEM;
	thread->alternate_stack = stack;
	return 0;
}

enum verdict emulate_sigaltstack(struct thread *thread, struct hook *hook)
{
	const uint64_t *argument = hook->registers.value;
	uint64_t sp = argument[RSP] + RED_ZONE;
	stack_t stack, old = thread->alternate_stack;
	if (!seccomp_allows(CALL(sigaltstack, argument[RDI], argument[RSI])) ||
	    (argument[RDI] && !safe_copy(&stack, (void *)argument[RDI], sizeof(stack))))
		return VERDICT_PASS;
	int mode = old.ss_size == 0 ? SS_DISABLE : is_on_stack(&old, sp) ? SS_ONSTACK : 0;
	old.ss_flags = (int)(old.ss_flags & SS_AUTODISARM) | mode;
	int64_t result = argument[RDI] ? change_stack(thread, stack, sp, true) : 0;
	if (result == 0 && argument[RSI] && !safe_copy((void *)argument[RSI], &old, sizeof(old)))
		result = -EFAULT;
	return finish(hook, result);
}

// The kernel gets a copy. The program's frame must stay free of our addresses, since another handler may run
// first, and the probes may be taken out meanwhile.
enum verdict emulate_sigreturn(struct thread *thread, struct ucontext *context)
{
	struct ucontext frame;
	if (!safe_copy(&frame, context, sizeof(frame)))
		return VERDICT_PASS;
	signal_restore_place(&frame);
	if (is_idle(thread)) {
		safe_copy(context, &frame, sizeof(frame));
		return VERDICT_PASS;
	}
	if (agent.translator)
		agent.translator->resumes(&frame, false);
	stack_t stack_before = thread->alternate_stack;
	uint64_t blocked_before = thread->blocked, really_blocked_before = thread->really_blocked;
	void *ours = block_of(thread)->signal_stack;
	if (frame.uc_stack.ss_sp != ours)
		change_stack(thread, frame.uc_stack, (uint64_t)context, false);
	frame.uc_stack = (stack_t){ .ss_sp = ours, .ss_size = agent.signal_stack_bytes };
	thread->blocked = frame.uc_sigmask & KEPT_SIGNALS;
	frame.uc_sigmask &= ~KEPT_SIGNALS;
	forget_real_blocks(thread);
	signal_return(&frame, &thread->slots_ready);

	thread->alternate_stack = stack_before;
	thread->blocked = blocked_before;
	thread->really_blocked = really_blocked_before;
	if (really_blocked_before)
		gate_refresh(thread);
	return VERDICT_RESTART;
}

void hook_signal_return(struct thread *thread, struct hook *hook)
{
	hook->registers.value[RCX] = emulate_sigreturn(thread, (struct ucontext *)hook->registers.value[RSP]);
}
