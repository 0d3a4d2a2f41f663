// Hands a signal to the program: does what its action says, and builds the frame that the kernel would have.
#include "agent/core/arenas.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/signals/signals.h"
#include "agent/signals/triggers.h"
#include "agent/watch/watch.h"

enum { SYSCALL_BYTES = 2, FLAGS_CLEARED_FOR_HANDLER = 0x10500 /* resume, direction, trap */ };

struct signal_frame {
	uint64_t restorer;
	struct ucontext context;
	siginfo_t info;
};

// Kept in a frame's reserved words when the thread really stood in a trampoline.
struct hidden_place {
	uint64_t magic, run;
	uint64_t real_pc, real_sp;
	uint64_t original_pc, original_sp;
};

static struct hidden_place *hidden_place_of(struct ucontext *context)
{
	return (struct hidden_place *)context->uc_mcontext.reserved1;
}

bool signal_is_fault(const siginfo_t *info)
{
	const uint64_t faults = KEPT_SIGNALS | SIGNAL_BIT(SIGSYS);
	return info->si_code > 0 && (SIGNAL_BIT(info->si_signo) & faults);
}

static void show_original_place(struct signal_frame *frame)
{
	struct sigcontext *machine = &frame->context.uc_mcontext;
	struct hidden_place *hidden = hidden_place_of(&frame->context);
	hidden->magic = 0;
	const struct arena_entry *arena = arena_holding(machine->rip);
	const struct code_mark *mark = arena ? arena_mark(arena, machine->rip) : NULL;
	if (!mark)
		return;
	bool is_past_call = (mark->flags & MARK_VERDICT) && machine->rcx == VERDICT_DONE;
	*hidden = (struct hidden_place){
		.magic = AGENT_MAGIC,
		.run = agent.run,
		.real_pc = machine->rip,
		.real_sp = machine->rsp,
		.original_pc = arena->start + mark->original + (is_past_call ? SYSCALL_BYTES : 0),
		.original_sp = machine->rsp + mark->sp_adjust,
	};
	bool is_fault = signal_is_fault(&frame->info);
	// Go may preempt a goroutine at any address that it knows, and later resume it from there.
	if (arena->is_go && !is_fault && !arena_resumes_at(arena, hidden->original_pc, machine->rip))
		return;
	if (is_fault && (uint64_t)frame->info.si_addr == machine->rip)
		frame->info.si_addr = (void *)hidden->original_pc;
	machine->rip = hidden->original_pc;
	machine->rsp = hidden->original_sp;
}

void signal_restore_place(struct ucontext *context)
{
	struct sigcontext *machine = &context->uc_mcontext;
	struct hidden_place *hidden = hidden_place_of(context);
	bool is_unchanged = hidden->magic == AGENT_MAGIC &&
			    ((machine->rip == hidden->original_pc && machine->rsp == hidden->original_sp) ||
			     (machine->rip == hidden->real_pc && machine->rsp == hidden->real_sp));
	hidden->magic = 0;
	if (is_unchanged && hidden->run == agent.run) {
		machine->rip = hidden->real_pc;
		machine->rsp = hidden->real_sp;
		return;
	}
	if (is_unchanged) {
		machine->rip = hidden->original_pc;
		machine->rsp = hidden->original_sp;
	}
	machine->rip = arenas_landing(machine->rip);
}

static int64_t send_again(const siginfo_t *info)
{
	int64_t pid = SYS(getpid, 0);
	return SYS(rt_tgsigqueueinfo, pid, SYS(gettid, 0), info->si_signo, (uint64_t)info);
}

// The default action of a kept or watched signal. The core file gets the program's own registers.
static void die_of(const struct ucontext *context, const siginfo_t *info)
{
	struct signal_frame frame = { .context = *context, .info = *info };
	show_original_place(&frame);
	frame.context.uc_sigmask = ~SIGNAL_BIT(info->si_signo);
	if (agent.host && this_thread()->view.stack_top) {
		// A second such signal does not wait for the clients. Other threads still need the faults.
		if (!(SIGNAL_BIT(info->si_signo) & KEPT_SIGNALS))
			SYS(rt_sigaction, info->si_signo, (uint64_t) & (struct sigaction){ 0 }, 0,
			    sizeof(sigset_t));
		signals_set_mask(SIG_SETMASK, frame.context.uc_sigmask & ~KEPT_SIGNALS, NULL);
		agent.host->process_dying();
	}
	signals_set_mask(SIG_SETMASK, ~0ULL, NULL);
	if (SYS(rt_sigaction, info->si_signo, (uint64_t) & (struct sigaction){ 0 }, 0, sizeof(sigset_t)) <
		    0 ||
	    send_again(&frame.info) < 0) {
		// A fault that is blocked kills too.
		frame.context.uc_sigmask = ~0ULL;
		frame.context.uc_mcontext.rip = 0;
	}
	__asm__ volatile("mov %0, %%rsp; syscall" : : "r"(&frame.context), "a"(__NR_rt_sigreturn) : "memory");
}

static void give_back(const struct thread *thread, const siginfo_t *info, bool is_for_thread)
{
	signals_set_mask(SIG_BLOCK, SIGNAL_BIT(info->si_signo), NULL);
	int64_t pid = thread->view.context.pid;
	if (is_for_thread)
		send_again(info);
	else if (SYS(rt_sigqueueinfo, pid, info->si_signo, (uint64_t)info) < 0)
		SYS(kill, pid, info->si_signo);
}

// Someone sent a kept signal that the program has blocked. Only the kernel can hold it so that sigwait() and
// signalfd() find it, and meanwhile this thread cannot afford a fault.
static void leave_pending(struct thread *thread, const siginfo_t *info)
{
	if (!thread->really_blocked)
		count_loss(LOSS_THREAD);
	if (info->si_signo == SIGTRAP)
		arenas_disarm_traps();
	bool is_for_thread = triggers_before_blocking(thread, info) || info->si_code == SI_TKILL;
	thread->really_blocked |= SIGNAL_BIT(info->si_signo);
	gate_refresh(thread);
	give_back(thread, info, is_for_thread);
}

// The kernel has not judged a kept signal. Returns whether the program's handler is to run.
static bool judge_kept(struct thread *thread, const struct ucontext *context, const siginfo_t *info)
{
	struct sigaction *action = &thread->actions->of[info->si_signo];
	uint64_t bit = SIGNAL_BIT(info->si_signo);
	// One that is really blocked comes only through a call such as sigsuspend(), which lets it in.
	bool is_blocked = thread->blocked & bit & ~thread->really_blocked;
	if (signal_is_fault(info) && (is_blocked || !is_function(action)))
		die_of(context, info);
	if (is_blocked) {
		leave_pending(thread, info);
		return false;
	}
	if (action->sa_handler == SIG_DFL)
		die_of(context, info);
	if (action->sa_handler == SIG_IGN)
		return false;
	if (action->sa_mask & ~KEPT_SIGNALS)
		signals_set_mask(SIG_BLOCK, action->sa_mask & ~KEPT_SIGNALS, NULL);
	if (action->sa_flags & SA_RESETHAND)
		action->sa_handler = SIG_DFL;
	return true;
}

// The C library's own restorer is kept where its system call has been hooked, so that backtraces stay the
// same.
static uint64_t restorer_for(const struct sigaction *action)
{
	uint64_t restorer = (uint64_t)action->sa_restorer;
	return agent.translator || arenas_is_edited(restorer) ? restorer : (uint64_t)agent_restorer;
}

static void start_handler(struct sigcontext *machine, const struct sigaction *action, int number,
			  struct signal_frame *frame)
{
	machine->rip = (uint64_t)action->sa_handler;
	machine->rsp = (uint64_t)frame;
	machine->rdi = (uint64_t)number;
	machine->rsi = (uint64_t)&frame->info;
	machine->rdx = (uint64_t)&frame->context;
	machine->rax = 0;
	machine->eflags &= ~(uint64_t)FLAGS_CLEARED_FOR_HANDLER;
	machine->fpstate = NULL;
}

// Returns where the frame went, or NULL if the stack has no room.
static struct signal_frame *push_frame(struct thread *thread, struct signal_frame *frame, uint64_t sp,
				       bool wants_alternate)
{
	const stack_t *alternate = &thread->alternate_stack;
	bool on_alternate = is_on_stack(alternate, sp);
	sp -= RED_ZONE;
	if (wants_alternate && alternate->ss_size && !is_on_stack(alternate, sp)) {
		sp = (uint64_t)alternate->ss_sp + alternate->ss_size;
		on_alternate = true;
	}
	const struct _fpstate_64 *vectors = frame->context.uc_mcontext.fpstate;
	if (vectors) {
		bool is_extended = vectors->sw_reserved.magic1 == FP_XSTATE_MAGIC1;
		size_t size = is_extended ? vectors->sw_reserved.extended_size : sizeof(*vectors);
		sp = (sp - size) & -64;
		frame->context.uc_mcontext.fpstate = (void *)sp;
		if ((on_alternate && sp <= (uint64_t)alternate->ss_sp) ||
		    !safe_copy((void *)sp, vectors, size))
			return NULL;
	}
	sp = ((sp - sizeof(*frame)) & -16) - 8;
	if ((on_alternate && sp <= (uint64_t)alternate->ss_sp) ||
	    !safe_copy((void *)sp, frame, sizeof(*frame)))
		return NULL;
	return (struct signal_frame *)sp;
}

// Whether a signal that is queued blocks this one for its handler, and came before the mask was `mask`.
static bool is_blocked_by_queued(struct thread *thread, uint64_t bit, uint64_t mask)
{
	for (uint64_t ready = thread->slots_ready; ready; ready &= ready - 1) {
		int number = block_of(thread)->queue[__builtin_ctzll(ready)].info.si_signo;
		if ((SIGNAL_BIT(number) & mask & ~KEPT_SIGNALS) &&
		    (thread->actions->of[number].sa_mask & bit))
			return true;
	}
	return false;
}

// See could_pile_up(). Signals that came since have seen it blocked.
static void let_next_in(struct thread *thread, int number)
{
	uint64_t bit = SIGNAL_BIT(number), mask;
	if (signals_set_mask(SIG_BLOCK, ~KEPT_SIGNALS, &mask) < 0)
		return;
	for (uint64_t ready = thread->slots_ready; ready; ready &= ready - 1) {
		struct queued_signal *later = &block_of(thread)->queue[__builtin_ctzll(ready)];
		if (!is_blocked_by_queued(thread, bit, later->mask))
			later->mask &= ~bit;
	}
	signals_set_mask(SIG_SETMASK, is_blocked_by_queued(thread, bit, mask) ? mask : mask & ~bit, NULL);
}

// Returns whether the context is now the handler's.
static bool deliver(struct thread *thread, struct ucontext *context, const struct queued_signal *signal)
{
	int number = signal->info.si_signo;
	struct sigaction action = thread->actions->of[number];
	pages_end_step(thread, &context->uc_mcontext);
	if ((SIGNAL_BIT(number) & KEPT_SIGNALS) && !judge_kept(thread, context, &signal->info))
		return false;
	if (action.sa_handler == SIG_DFL)
		die_of(context, &signal->info);
	struct signal_frame frame = { restorer_for(&action), *context, signal->info };
	frame.context.uc_stack = thread->alternate_stack;
	frame.context.uc_sigmask = frame.context.uc_mcontext.oldmask = signal->mask | thread->blocked;
	show_original_place(&frame);
	// Only our restorer can still mend such an address after the probes have been taken out.
	if (arena_holding(frame.context.uc_mcontext.rip))
		frame.restorer = (uint64_t)agent_restorer;
	struct signal_frame *placed =
		push_frame(thread, &frame, context->uc_mcontext.rsp, action.sa_flags & SA_ONSTACK);
	if (!placed) {
		siginfo_t overflow = { .si_signo = SIGSEGV, .si_code = SI_KERNEL };
		if (number == SIGSEGV)
			die_of(context, &overflow);
		signal_enqueue(thread, &overflow, signal->mask);
		return false;
	}
	if (thread->alternate_stack.ss_flags & SS_AUTODISARM)
		thread->alternate_stack = (stack_t){ .ss_flags = SS_DISABLE };
	thread->blocked |=
		(action.sa_mask | (action.sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(number))) & KEPT_SIGNALS;
	start_handler(&context->uc_mcontext, &action, number, placed);
	if (could_pile_up(number, &action))
		let_next_in(thread, number);
	return true;
}

// The kernel has set the mask for a handler that will not run. Signals that came since have seen that one.
static void drop(struct thread *thread, const struct queued_signal *signal)
{
	uint64_t mask = signal->mask;
	for (uint64_t ready = thread->slots_ready; ready; ready &= ready - 1) {
		struct queued_signal *later = &block_of(thread)->queue[__builtin_ctzll(ready)];
		later->mask = signal->mask;
		mask |= SIGNAL_BIT(later->info.si_signo) | thread->actions->of[later->info.si_signo].sa_mask;
	}
	if (!(SIGNAL_BIT(signal->info.si_signo) & KEPT_SIGNALS))
		signals_set_mask(SIG_SETMASK, (mask & ~KEPT_SIGNALS) | thread->really_blocked, NULL);
}

void signal_deliver(struct thread *thread, struct ucontext *context, const struct queued_signal *signal)
{
	const struct translator *translator = agent.translator;
	if (!translator) {
		deliver(thread, context, signal);
		return;
	}
	struct queued_signal shown = *signal;
	uint64_t bit = SIGNAL_BIT(shown.info.si_signo);
	enum signal_fate fate = translator->shows(&shown.info, context, thread->blocked & bit);
	if (fate == FATE_DEFAULT && (bit & FATAL_SIGNALS))
		die_of(context, &shown.info);
	if (fate != FATE_DELIVERED)
		drop(thread, signal);
	if (fate != FATE_DROPPED)
		translator->resumes(context, fate == FATE_DELIVERED && deliver(thread, context, &shown));
}

void signal_forward(struct thread *thread, struct ucontext *context, siginfo_t *info)
{
	static const uint64_t nothing;
	int number = info->si_signo;
	struct sigaction action = thread->actions->of[number];
	struct ucontext start = *context;
	// A new thread has its parent's block, which it must not change. It lets the signal in once it has
	// its own.
	if (!is_idle(thread) && thread->blocked & SIGNAL_BIT(number) && !signal_is_fault(info)) {
		give_back(thread, info, info->si_code == SI_TKILL);
		signal_leave(context, &nothing, 0);
	}
	if (SIGNAL_BIT(number) & KEPT_SIGNALS) {
		if (!judge_kept(thread, context, info))
			signal_leave(context, &nothing, 0);
		signals_set_mask(SIG_BLOCK,
				 action.sa_mask | (action.sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(number)),
				 NULL);
	} else if (action.sa_handler == SIG_DFL) {
		die_of(context, info);
	} else if (could_pile_up(number, &action)) {
		signals_set_mask(SIG_UNBLOCK, SIGNAL_BIT(number), NULL);
	}
	struct signal_frame *frame =
		(struct signal_frame *)((char *)context - offsetof(struct signal_frame, context));
	show_original_place(frame);
	// The code cache may take the thread in before it returns, and could not translate our restorer.
	if (agent.host && !agent_status.arena_count)
		frame->restorer = (uint64_t)action.sa_restorer;
	start_handler(&start.uc_mcontext, &action, number, frame);
	signal_leave(&start, &nothing, 0);
}
