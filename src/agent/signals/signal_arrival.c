// What happens when a signal comes. Our own faults and traps are dealt with on the spot. The rest join the
// thread's queue, which is emptied as soon as the thread is in neither a handler nor the agent.
//
// The kernel has set the mask for the program's handler by then, and it stays so: the interrupted code is
// resumed without a sigreturn. So signals keep their order, and putting one off takes no system call.
#include "agent/core/arenas.h"
#include "agent/core/clock.h"
#include "agent/core/system.h"
#include "agent/signals/signals.h"
#include "agent/signals/triggers.h"

static bool is_on_signal_stack(struct thread *thread, uint64_t sp)
{
	const uint8_t *stack = block_of(thread)->signal_stack;
	return !is_idle(thread) && lies_in(sp - 1, stack, stack + agent.signal_stack_bytes);
}

static bool is_on_own_stack(struct thread *thread, uint64_t sp)
{
	const uint8_t *stack = block_of(thread)->signal_stack + agent.signal_stack_bytes;
	return is_in_host(thread) || (!is_idle(thread) && lies_in(sp - 1, stack, (void *)thread->stack_end));
}

static bool is_in_script(uint64_t pc)
{
	if (agent.host)
		return pc >= agent.host->code && pc < agent.host->code_end;
	return agent.script &&
	       lies_in(pc, script_part(agent.script->code), script_part(agent.script->code_end));
}

// The code in this file was interrupted. It will see the new signal before it leaves.
static bool is_nested(struct thread *thread, const struct sigcontext *machine)
{
	return is_on_signal_stack(thread, machine->rsp) ||
	       lies_in(machine->rip, divert_target, divert_switched);
}

static bool is_inside(struct thread *thread, const struct sigcontext *machine)
{
	return is_on_own_stack(thread, machine->rsp) || is_in_script(machine->rip) ||
	       lies_in(machine->rip, hooks_start, hooks_end);
}

static bool recover_safe_load(struct sigcontext *machine)
{
	uint32_t marker[2];
	if (!is_in_script(machine->rip) && !lies_in(machine->rip, image_start, text_end))
		return false;
	memcpy(marker, (const char *)machine->rip - sizeof(marker), sizeof(marker));
	if (marker[0] != SAFE_LOAD_MARKER)
		return false;
	machine->rip += (int32_t)marker[1];
	return true;
}

static bool handle_own(struct thread *thread, const siginfo_t *info, struct sigcontext *machine)
{
	if (!signal_is_fault(info))
		return false;
	if (info->si_signo == SIGSEGV || info->si_signo == SIGBUS)
		return recover_safe_load(machine) ||
		       (info->si_code == SI_KERNEL && is_inside(thread, machine) &&
			clock_emulate_counter(machine));
	if (info->si_signo != SIGTRAP)
		return false;
	uint64_t target = info->si_code == SI_KERNEL ? arenas_target(machine->rip - 1, EDIT_TRAP) : 0;
	if (target)
		machine->rip = target;
	// A program that steps itself with the trap flag does not get to see the probes.
	return target || is_inside(thread, machine);
}

void signal_enqueue(struct thread *thread, const siginfo_t *info, uint64_t mask)
{
	for (int slot = 0; slot < QUEUE_SLOTS; slot++) {
		uint64_t bit = 1ULL << slot;
		if (__atomic_fetch_or(&thread->slots_taken, bit, __ATOMIC_ACQUIRE) & bit)
			continue;
		block_of(thread)->queue[slot] = (struct queued_signal){ *info, mask };
		__atomic_fetch_or(&thread->slots_ready, bit, __ATOMIC_RELEASE);
		return;
	}
}

// Each signal's mask includes those before it, so the smallest came first.
static void deliver_first(struct thread *thread, struct ucontext *context, uint64_t ready)
{
	const struct queued_signal *queue = block_of(thread)->queue;
	int first = __builtin_ctzll(ready);
	for (; ready; ready &= ready - 1)
		if (queue[first].mask & ~queue[__builtin_ctzll(ready)].mask)
			first = __builtin_ctzll(ready);
	struct queued_signal signal = queue[first];
	__atomic_fetch_and(&thread->slots_ready, ~(1ULL << first), __ATOMIC_RELEASE);
	__atomic_fetch_and(&thread->slots_taken, ~(1ULL << first), __ATOMIC_RELEASE);
	signal_deliver(thread, context, &signal);
}

static void divert_slot(struct thread *thread, volatile uint64_t *slot)
{
	// A host's own thread has nowhere to return to.
	uint64_t address = slot ? *slot : (uint64_t)divert_target;
	if (address == (uint64_t)divert_target)
		return;
	thread->view.diverted_return = address;
	*slot = (uint64_t)divert_target;
}

// See protocol/thread.h for how the return address is found.
static void divert(struct thread *thread, const struct sigcontext *machine)
{
	if (agent.translator) {
		agent.translator->divert();
		return;
	}
	divert_slot(thread, (uint64_t *)(is_on_own_stack(thread, machine->rsp) ? thread->view.program_sp
									       : machine->rsp));
}

void signals_divert_for_waiting(struct thread *thread)
{
	if (!__atomic_load_n(&thread->slots_ready, __ATOMIC_ACQUIRE))
		return;
	if (agent.translator)
		agent.translator->divert();
	else
		divert_slot(thread, (uint64_t *)thread->view.program_sp);
}

// An island's jump and a stub's call lead into a trampoline, and only there do marks tell the original
// address. Where a trampoline has borrowed registers, the program gets its own back.
static void step_into_trampoline(struct sigcontext *machine)
{
	uint64_t target = arenas_target(machine->rip, EDIT_ISLAND);
	if (target)
		machine->rip = target;
	const struct arena_entry *arena = arena_holding(machine->rip);
	const struct code_mark *mark = arena ? arena_mark(arena, machine->rip) : NULL;
	if (mark && mark->flags & MARK_REPEATABLE) {
		machine->rax = ((const uint64_t *)machine->rsp)[-1];
		machine->rcx = ((const uint64_t *)machine->rsp)[-2];
		machine->rip = arena->start + mark->offset;
	}
	uint64_t in_stubs = machine->rip - (uint64_t)stubs;
	if (in_stubs >= (uint64_t)STUB_COUNT * STUB_BYTES || in_stubs % STUB_BYTES)
		return;
	machine->rip = *(const uint64_t *)(machine->rsp + STUB_RESUME_SLOT);
	machine->rsp -= 8;
}

void signal_settle(struct ucontext *context)
{
	struct thread *thread = this_thread();
	struct sigcontext *machine = &context->uc_mcontext;
	uint64_t ready;
	while ((ready = __atomic_load_n(&thread->slots_ready, __ATOMIC_ACQUIRE))) {
		if (is_nested(thread, machine)) {
			if (lies_in(machine->rip, leave_start, leave_end))
				machine->rip = (uint64_t)leave_retry;
			break;
		}
		if (lies_in(machine->rip, return_start, return_end))
			machine->rip = (uint64_t)return_declined;
		if (agent.translator && agent.translator->defers(context, is_inside(thread, machine)))
			break;
		if (is_inside(thread, machine)) {
			divert(thread, machine);
			break;
		}
		step_into_trampoline(machine);
		deliver_first(thread, context, ready);
	}
	signal_leave(context, &thread->slots_ready, ready);
}

void signal_arrived(int number, siginfo_t *info, struct ucontext *context)
{
	// A host takes the signals over while threads that it has yet to meet are running. They have no
	// block, or the idle one of an agent that was here before, which has no services.
	if (agent.host && (!read_gs() || !this_thread()->view.services))
		set_gs(&idle_block.thread);
	struct thread *thread = this_thread();
	struct sigcontext *machine = &context->uc_mcontext;
	if (!is_idle(thread)) {
		thread->frame_flags = context->uc_flags;
		thread->frame_vector_format = machine->fpstate->sw_reserved;
	}
	triggers_intercept(thread, info, context);
	if (agent.translator && !is_idle(thread) && agent.translator->takes_signal(info, context))
		signal_settle(context);
	if (handle_own(thread, info, machine) || (agent.host && agent.host->takes_signal(info, context)))
		signal_settle(context);
	if (is_idle(thread) ||
	    (!is_on_signal_stack(thread, (uint64_t)context) && !is_inside(thread, machine)))
		signal_forward(thread, context, info);

	// The mask may be one that the program gave to a call such as sigsuspend().
	if (machine->rax == (uint64_t)-EINTR)
		signals_set_mask(SIG_UNBLOCK, KEPT_SIGNALS & ~thread->really_blocked, NULL);
	info->si_signo = number;
	// A fault cannot wait. In our code it is the program's stack running out, before anything has been
	// changed.
	if (signal_is_fault(info))
		signal_deliver(thread, context, &(struct queued_signal){ *info, context->uc_sigmask });
	else
		signal_enqueue(thread, info, context->uc_sigmask);
	signal_settle(context);
}

static void save_vectors(struct _fpstate_64 *vectors, const struct _fpx_sw_bytes *format)
{
	if (format->magic1 == FP_XSTATE_MAGIC1) {
		memset(vectors + 1, 0, sizeof(struct _header));
		__asm__ volatile("xsave64 (%0)"
				 :
				 : "r"(vectors), "a"((uint32_t)format->xfeatures),
				   "d"(format->xfeatures >> 32)
				 : "memory");
		*(uint32_t *)((char *)vectors + format->xstate_size) = FP_XSTATE_MAGIC2;
	} else {
		__asm__ volatile("fxsave64 (%0)" : : "r"(vectors) : "memory");
	}
	vectors->sw_reserved = *format;
}

// A handler or hook has returned to divert_target: the registers are the program's again.
void signal_diverted(struct thread *thread, struct hook *hook)
{
	const uint64_t *value = hook->registers.value;
	char *room =
		__builtin_alloca(sizeof(struct _fpstate_64) + thread->frame_vector_format.extended_size + 64);
	struct _fpstate_64 *vectors = (struct _fpstate_64 *)(((uint64_t)room + 63) & -64);
	save_vectors(vectors, &thread->frame_vector_format);
	struct ucontext context = {
		.uc_flags = thread->frame_flags,
		.uc_mcontext = { .rax = value[RAX],
				 .rcx = value[RCX],
				 .rdx = value[RDX],
				 .rbx = value[RBX],
				 .rsp = thread->view.program_sp,
				 .rbp = value[RBP],
				 .rsi = value[RSI],
				 .rdi = value[RDI],
				 .rip = thread->view.diverted_return,
				 .eflags = hook->flags,
				 .fpstate = vectors },
	};
	memcpy(&context.uc_mcontext, &value[R8], 8 * sizeof(*value));
	__asm__("mov %%cs, %0; mov %%ss, %1" : "=r"(context.uc_mcontext.cs), "=r"(context.uc_mcontext.ss));
	signal_settle(&context);
}
