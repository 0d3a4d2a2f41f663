// The program's signals. Every handler is really ours, and runs on a signal stack of ours; from there the
// signal is handed on as the kernel would have, once the thread is back in the program's own code. The
// signals of faults, which probes and moved instructions can raise, are never really blocked or ignored. The
// program sees its own handlers, masks and stacks throughout.
#pragma once

#include "agent/core/system.h"

#pragma GCC visibility push(hidden)

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define KEPT_SIGNALS                                                                           \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGILL) | \
	 SIGNAL_BIT(SIGFPE))

// Those that can be caught, and otherwise end the process.
#define FATAL_SIGNALS                                                                             \
	~(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | \
	  SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | \
	  SIGNAL_BIT(SIGKILL))

static inline bool is_function(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

// The kernel would put a frame on our signal stack for every one of these that is pending. So it is made to
// block the signal, and we let the next in when the program has its frame for this one.
static inline bool could_pile_up(int number, const struct sigaction *action)
{
	return number >= SIGRTMIN && (action->sa_flags & SA_NODEFER) &&
	       !(action->sa_mask & SIGNAL_BIT(number));
}

static inline bool is_on_stack(const stack_t *stack, uint64_t sp)
{
	return !(stack->ss_flags & SS_AUTODISARM) && sp - 1 - (uint64_t)stack->ss_sp < stack->ss_size;
}

// signal_state.c

// Wraps the handlers of these signals, and the kept ones.
void signals_take_over(struct actions *actions, uint64_t signals);
void signals_give_back(struct actions *actions, uint64_t signals);
int64_t signals_set_mask(int how, uint64_t mask, uint64_t *old_ret);
// Blocks everything, so that the mask can be worked on. False if a signal has come that must be delivered
// first.
bool signals_hold(struct thread *thread);
// Ends the hold, or resumes a new thread, with the program's mask.
void signals_release(struct thread *thread);

enum verdict emulate_sigaction(struct thread *thread, struct hook *hook);
enum verdict emulate_sigprocmask(struct thread *thread, struct hook *hook);
enum verdict emulate_sigaltstack(struct thread *thread, struct hook *hook);
// A request for AMX, which fails if any thread's alternate stack is too small for it.
enum verdict emulate_feature_request(struct thread *thread, const struct system_call *call,
				     struct hook *hook);
// Returns from a handler, given its frame as the program left it; or says what the caller is to do.
enum verdict emulate_sigreturn(struct thread *thread, struct ucontext *context);

// signal_frame.c

// Builds the program's frame for a signal, and makes the context the start of its handler.
void signal_deliver(struct thread *thread, struct ucontext *context, const struct queued_signal *signal);
// For a thread without our signal stack: the kernel's frame is already where the program wants it.
__attribute__((noreturn)) void signal_forward(struct thread *thread, struct ucontext *context,
					      siginfo_t *info);
// Undoes what signal_deliver() did to the addresses in a frame.
void signal_restore_place(struct ucontext *context);
bool signal_is_fault(const siginfo_t *info);

// signal_arrival.c

void signal_arrived(int number, siginfo_t *info, struct ucontext *context);
void signal_enqueue(struct thread *thread, const siginfo_t *info, uint64_t mask);
// For a thread on its own stack: sees that queued signals are delivered when it returns to the program.
void signals_divert_for_waiting(struct thread *thread);
__attribute__((noreturn)) void signal_settle(struct ucontext *context);
__attribute__((noreturn)) void signal_diverted(struct thread *thread, struct hook *hook);
// Goes on in a context without a system call, unless `*ready` is no longer `seen`: then it settles again.
__attribute__((noreturn)) void signal_leave(struct ucontext *context, const uint64_t *ready, uint64_t seen);

// Ends a handler with the kernel's help. Returns only if `*ready` is not 0.
void signal_return(const struct ucontext *context, const uint64_t *ready);

#pragma GCC visibility pop
