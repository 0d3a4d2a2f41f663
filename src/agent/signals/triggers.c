#include "agent/signals/triggers.h"

#include "agent/core/arenas.h"
#include "agent/core/mailbox.h"
#include "agent/core/threads.h"
#include "agent/core/triggers.h"
#include "agent/signals/signals.h"
#include "agent/watch/watch.h"

enum origin {
	IN_PROGRAM,
	IN_STYLET,
	// An idle thread, or a new one that still has its parent's block.
	IN_UNPROBED,
};

// In trigger_stack.S. Both pointers lead into the signal stack, and are moved with it.
void run_on_own_stack(struct ucontext *context, const void *cause,
		      void (*work)(struct ucontext *context, const void *cause));

static enum origin origin_of(struct thread *thread, const struct ucontext *context)
{
	const uint8_t *stack = block_of(thread)->signal_stack;
	uint64_t pc = context->uc_mcontext.rip;
	if (is_idle(thread) || !lies_in((uint64_t)context, stack, stack + agent.signal_stack_bytes))
		return IN_UNPROBED;
	// Only the stack tells whether the vDSO was called by the agent.
	bool is_ours = lies_in(context->uc_mcontext.rsp - 1, stack, (void *)thread->stack_end) ||
		       lies_in(pc, image_start, text_end) ||
		       pc - agent_status.script < agent_status.script_bytes ||
		       thread->pending != PENDING_NOTHING;
	return is_ours ? IN_STYLET : IN_PROGRAM;
}

// A thread that stands in a trampoline is shown at the instruction that this stands for.
static struct registers interrupt(struct thread *thread, const struct sigcontext *machine)
{
	struct registers registers = { { machine->rax, machine->rcx, machine->rdx, machine->rbx, machine->rsp,
					 machine->rbp, machine->rsi, machine->rdi } };
	memcpy(&registers.value[R8], &machine->r8, 8 * sizeof(uint64_t));
	uint64_t pc = arenas_original(machine->rip, &registers.value[RSP]);
	thread->interruption = (struct interruption){ .pc = pc, .cause = pc };
	thread->view.context.is_approximate = true;
	return registers;
}

static void end_interruption(struct thread *thread)
{
	thread->interruption = (struct interruption){ 0 };
	thread->view.context.is_approximate = false;
}

static void count_lost_sample(void)
{
	if (agent.shared->state == RUN_ACTIVE)
		count_loss(LOSS_SAMPLE);
}

static void take_sample(struct thread *thread, uint32_t leader, const struct registers *registers)
{
	uint64_t taken = thread->samples_taken[trigger_numbered(leader)->counter]++;
	for (uint32_t next = leader + 1; next; next = trigger_numbered(next - 1)->next_sample) {
		const struct trigger *trigger = trigger_numbered(next - 1);
		if ((taken * trigger->share) % WHOLE_SHARE + trigger->share < WHOLE_SHARE)
			continue;
		if (!gate_pass(thread)) {
			count_lost_sample();
			continue;
		}
		trigger_run(next - 1, trigger->body, registers);
		gate_leave(thread);
	}
}

static void take_event(struct ucontext *context, const void *cause)
{
	const siginfo_t *info = cause;
	struct thread *thread = this_thread();
	struct registers registers = interrupt(thread, &context->uc_mcontext);
	uint32_t number = (uint32_t)info->si_perf_data, index = number - WATCH_SLOTS;
	if (number < WATCH_SLOTS) {
		watch_slot_hit(thread, &registers, number, (uint64_t)info->si_addr);
	} else if (index < agent.script->trigger_count && trigger_numbered(index)->kind == TRIGGER_SAMPLE) {
		take_sample(thread, index, &registers);
	}
	end_interruption(thread);
}

static void take_step(struct ucontext *context, const void *step)
{
	struct thread *thread = this_thread();
	struct registers registers = interrupt(thread, &context->uc_mcontext);
	watch_step_hit(thread, &registers, step);
	end_interruption(thread);
}

static bool is_event(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && info->si_code == TRAP_PERF &&
	       info->si_perf_data >> 32 == PERF_TAG;
}

static void on_event(struct thread *thread, const siginfo_t *info, struct ucontext *context)
{
	enum origin origin = origin_of(thread, context);
	if (is_idle(thread) && (uint32_t)info->si_perf_data >= WATCH_SLOTS)
		count_lost_sample();
	// One that was blocked says nothing of where the thread is now. Nor is a thread that steps over a
	// watched page ready for a handler.
	if (origin == IN_UNPROBED || info->si_perf_flags & TRAP_PERF_FLAG_ASYNC || thread->step.count)
		return;
	if (origin == IN_PROGRAM)
		run_on_own_stack(context, info, take_event);
	else if ((uint32_t)info->si_perf_data < WATCH_SLOTS)
		watch_own_slot_hit(thread, (uint32_t)info->si_perf_data);
}

static bool on_page_signal(struct thread *thread, const siginfo_t *info, struct ucontext *context)
{
	enum origin origin = origin_of(thread, context);
	if (info->si_signo == SIGSEGV && (info->si_code == SEGV_ACCERR || info->si_code == SEGV_PKUERR))
		return origin == IN_UNPROBED
			       ? pages_give_up((uint64_t)info->si_addr)
			       : pages_begin_step(thread, &context->uc_mcontext, (uint64_t)info->si_addr);
	if (info->si_signo != SIGTRAP || info->si_code != TRAP_TRACE || origin == IN_UNPROBED ||
	    !thread->step.count)
		return false;
	struct step step = thread->step;
	pages_end_step(thread, &context->uc_mcontext);
	if (origin == IN_PROGRAM)
		run_on_own_stack(context, &step, take_step);
	else
		watch_own_step(thread, &step);
	// A program that steps itself gets its trap too.
	return !step.was_stepping;
}

void triggers_intercept(struct thread *thread, const siginfo_t *info, struct ucontext *context)
{
	static const uint64_t nothing;
	// The kernel starts a signal handler with no rights to any key.
	keys_shut();
	if (is_event(info)) {
		if (agent.script)
			on_event(thread, info, context);
	} else if (!agent_status.has_watched_pages || !on_page_signal(thread, info, context)) {
		return;
	}
	if (origin_of(thread, context) == IN_UNPROBED)
		signal_leave(context, &nothing, 0);
	signal_settle(context);
}

// An event's signal merges with one that is pending for the thread. Beside one that is pending for the
// process, it could be what sigwait() finds.
bool triggers_before_blocking(struct thread *thread, const siginfo_t *info)
{
	if (info->si_signo != SIGTRAP || !agent.script || !agent.script->has_events)
		return false;
	if (info->si_code == SI_TKILL || threads_alive() == 1)
		return true;
	mailbox_ask(thread, &(struct agent_request){ .kind = REQUEST_END_EVENTS }, NULL);
	return false;
}
