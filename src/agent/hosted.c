// What a host of C clients can have the agent do: see protocol/hosted.h.
#include "agent/core/arenas.h"
#include "agent/core/hooks.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/host.h"
#include "agent/returns/calls.h"
#include "agent/signals/signals.h"
#include "protocol/hooked_calls.h"

static void give_way(struct thread *thread, const struct hook *hook, enum obstacle obstacle);

// A run of no script, that nobody else sees.
static struct script_image no_script;
static struct shared_header unshared;

static void start(const struct host_calls *host)
{
	threads_prepare_idle();
	no_script.stack_bytes = host->stack_bytes;
	no_script.most_threads = host->most_threads;
	agent.script = &no_script;
	agent.shared = &unshared;
	agent.host = host;
	agent.can_write_gs = true;
	agent.signal_stack_bytes =
		host->signal_stack_bytes > SIGNAL_STACK_BYTES ? host->signal_stack_bytes : SIGNAL_STACK_BYTES;
	host_prepare();
	agent.give_way = give_way;
	for (int number = 0; number < 512; number++)
		syscall_filter[number % 256] |=
			is_hooked_call(number) || is_loader_call(number) || is_identity_call(number);
	syscall_filter[__NR_exit_group] = syscall_filter[__NR_close] = 1;
}

static void take_signals(uint64_t caught)
{
	agent.host_has_signals = true;
	signals_take_over(&agent.actions, caught | agent.watched_signals);
}

static void take_faults(void)
{
	signals_take_over(&agent.actions, 0);
}

static void give_back_faults(void)
{
	signals_give_back(&agent.actions, KEPT_SIGNALS);
}

static void give_back(void)
{
	signals_give_back(&agent.actions, ~KEPT_SIGNALS);
	agent.host_has_signals = false;
	agent.run++;
	calls_visit(restore_return);
	calls_release();
	for (uint32_t i = 0; i < agent.block_count; i++)
		agent_blocks[i]->head.thread.view.calls_top = agent_blocks[i]->calls;
	arena_drop_unadopted();
	arenas_drop(0, UINT64_MAX);
	agent_status.arena_count = 0;
	agent.has_disarmed_traps = false;
}

static void switch_self(int64_t block, struct thread *thread)
{
	uint64_t mask;
	signals_set_mask(SIG_SETMASK, ~0ULL, &mask);
	struct stack_change change = thread_switch(block, 0, thread, &mask);
	SYS(sigaltstack, (uint64_t)change.next, (uint64_t)change.previous);
	set_gs(thread);
	signals_set_mask(SIG_SETMASK, mask, NULL);
}

static void join(struct thread *thread)
{
	switch_self(thread->index, thread);
}

static void leave(void)
{
	switch_self(JOIN_NONE, this_thread());
}

static struct thread *take_block(void)
{
	struct thread *thread = thread_take();
	if (thread)
		thread->view.context.pid = SYS(getpid, 0);
	return thread;
}

static uint32_t block_number(const struct thread *thread)
{
	return thread->index;
}

static bool is_busy(uint64_t gs, uint64_t pc, uint64_t sp)
{
	if (lies_in(pc, image_start, text_end) || (pc >= agent.host->code && pc < agent.host->code_end))
		return true;
	for (uint32_t i = 0; i < agent.block_count; i++) {
		struct thread *thread = &agent_blocks[i]->head.thread;
		if ((uint64_t)thread == gs + GS_THREAD)
			return !thread->view.stack_top || lies_in(sp - 1, thread, (void *)thread->stack_end);
	}
	return false;
}

void hook_hosted(struct thread *thread, struct hook *hook)
{
	((void (*)(struct hook *, void *))hook->registers.value[RDI])(hook,
								      (void *)hook->registers.value[RSI]);
	signals_divert_for_waiting(thread);
}

// On the signal stack, where a signal that comes now only joins the queue.
void hosted_resume_switched(const struct registers *registers, uint64_t flags, uint64_t pc)
{
	struct thread *thread = this_thread();
	struct hook hook = { *registers, flags, NULL };
	thread->view.stack_top = thread->stack_end;
	thread->view.program_sp = registers->value[RSP];
	thread->view.diverted_return = arenas_landing(pc);
	signal_diverted(thread, &hook);
}

static void give_way(struct thread *thread, const struct hook *hook, enum obstacle obstacle)
{
	struct registers registers = hook->registers;
	uint64_t flags = hook->flags, pc = thread->call_pc;
	if (!agent.translator) {
		pc = arenas_original(hook_return_address(thread, hook), &(uint64_t){ 0 });
		flags = flags_of_hook(hook);
	}
	if (!agent.host->give_way(obstacle))
		return;
	registers.value[RSP] += RED_ZONE;
	leave();
	hosted_resume(&registers, flags, pc);
}

static void raise(const void *info)
{
	struct thread *thread = this_thread();
	uint64_t mask = 0;
	// A fault shows what the kernel's frames are like.
	safe_copy(&mask, NULL, 1);
	signals_set_mask(SIG_BLOCK, 0, &mask);
	signal_enqueue(thread, info, mask);
	signals_divert_for_waiting(thread);
}

static __attribute__((noreturn)) void exit_thread(int status)
{
	hook_thread_exit(this_thread(), status);
}

static void keep_returns(void)
{
	agent.keeps_returns = true;
}

static uint64_t undiverted_return(uint64_t address)
{
	return real_return(address == (uint64_t)divert_target ? this_thread()->view.diverted_return
							      : address);
}

static bool allows(int64_t number)
{
	return seccomp_allows(&(struct system_call){ .number = number });
}

static bool host_sees_fatal, translator_sees_all;

static void watch_signals(void)
{
	uint64_t before = agent.watched_signals;
	uint64_t wanted = host_sees_fatal || translator_sees_all ? FATAL_SIGNALS & ~KEPT_SIGNALS : 0;
	agent_lock();
	signals_give_back(&agent.actions, before & ~wanted);
	agent.watched_signals = wanted;
	if ((wanted & ~before) && agent.host_has_signals)
		signals_take_over(&agent.actions, FATAL_SIGNALS);
	agent_unlock();
}

static void watch_fatal_signals(bool is_wanted)
{
	host_sees_fatal = is_wanted;
	watch_signals();
}

static void set_translator(const struct translator *translator, bool sees_all)
{
	agent.translator = translator;
	translator_sees_all = sees_all;
	watch_signals();
}

static enum verdict before_call(struct hook *hook, uint64_t pc)
{
	uint64_t *value = hook->registers.value;
	if (!syscall_filter[value[RAX] % 256])
		return VERDICT_PASS;
	this_thread()->call_pc = pc;
	value[RSP] -= RED_ZONE;
	hook_syscall(this_thread(), hook);
	value[RSP] += RED_ZONE;
	return (enum verdict)value[RCX];
}

static void after_call(struct hook *hook)
{
	hook_after_syscall(this_thread(), hook);
}

// Field by field, since the image has no relocations.
void hosted_entry(struct agent_calls *calls)
{
	volatile struct agent_calls *to = calls;
	to->start = start;
	to->take_signals = take_signals;
	to->watch_fatal_signals = watch_fatal_signals;
	to->give_back = give_back;
	to->take_faults = take_faults;
	to->give_back_faults = give_back_faults;
	to->take_block = take_block;
	to->free_block = thread_give_back;
	to->join = join;
	to->leave = leave;
	to->block_number = block_number;
	to->is_busy = is_busy;
	to->run_inside = enter_hosted;
	to->resume = hosted_resume;
	to->raise = raise;
	to->exit_thread = exit_thread;
	to->map_arena = arena_map;
	to->adopt_arena = arena_adopt;
	to->keep_returns = keep_returns;
	to->replace_return = replace_top_return;
	to->real_return = undiverted_return;
	to->landing = arenas_landing;
	to->allows = allows;
	to->write_code = write_code;
	to->set_translator = set_translator;
	to->before_call = before_call;
	to->after_call = after_call;
	to->losses = unshared.losses;
}
