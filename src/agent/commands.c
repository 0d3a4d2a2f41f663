// What the controller can have the agent do.
#include <linux/membarrier.h>

#include "agent/core/arenas.h"
#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/threads.h"
#include "agent/host.h"
#include "agent/returns/calls.h"
#include "agent/signals/signals.h"
#include "agent/syscalls/loading.h"
#include "agent/syscalls/modules.h"
#include "agent/watch/watch.h"
#include "protocol/hooked_calls.h"

struct agent_command controller_command;

static void command_run(struct agent_command *command, char *data);

static uint64_t shared_bytes(void)
{
	return agent.script->layout.shards + agent.script->layout.shard_bytes;
}

static int64_t map_run(const uint64_t *argument)
{
	int64_t script = SYS(mmap, 0, argument[START_SCRIPT_BYTES], PROT_READ | PROT_EXEC, MAP_PRIVATE,
			     argument[START_CODE_FD], argument[START_SCRIPT_OFFSET]);
	if (script < 0)
		return script;
	agent.script = (const struct script_image *)script;
	int64_t shared =
		SYS(mmap, 0, shared_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, argument[START_SHARED_FD]);
	if (shared < 0) {
		agent.script = NULL;
		SYS(munmap, script, argument[START_SCRIPT_BYTES]);
		return shared;
	}
	agent.shared = (struct shared_header *)shared;
	SYS(madvise, shared, shared_bytes(), MADV_DONTDUMP);
	agent_status.script = script;
	agent_status.script_bytes = argument[START_SCRIPT_BYTES];
	agent_status.shared = shared;
	return 0;
}

static int64_t start(const uint64_t *argument)
{
	threads_prepare_idle();
	agent.signal_stack_bytes = SIGNAL_STACK_BYTES;
	int64_t result = map_run(argument);
	SYS(close, argument[START_CODE_FD]);
	SYS(close, argument[START_SHARED_FD]);
	if (result < 0)
		return result;

	agent.run++;
	agent.is_out_of_reach = agent.has_disarmed_traps = false;
	agent.keeps_returns = false;
	agent.process_number = (uint32_t)argument[START_PROCESS_NUMBER];
	agent.can_write_gs = argument[START_FLAGS] & START_CAN_WRITE_GS;
	agent.vdso_clock = argument[START_VDSO_CLOCK];
	host_prepare();
	agent.run_command = command_run;
	for (int number = 0; number < 512; number++)
		syscall_filter[number % 256] |= is_hooked_call(number) || is_loader_call(number);
	// With several threads this waits for every CPU to pass through the scheduler, too long to hold one
	// up.
	if (argument[START_FLAGS] & START_SINGLE_THREAD)
		SYS(membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
	agent.command_line[0] = argument[START_COMMAND_LINE];
	agent.command_line[1] = argument[START_COMMAND_LINE_END];
	signals_take_over(&agent.actions, argument[START_CAUGHT_SIGNALS]);
	return (int64_t)agent.script;
}

// A run starts with no blocks, so these are the first.
static int64_t prepare(uint64_t count)
{
	int64_t pid = SYS(getpid, 0);
	for (uint64_t i = 0; i < count; i++) {
		struct thread *thread = thread_take();
		if (!thread)
			return -ENOMEM;
		thread->view.context.pid = pid;
	}
	return 0;
}

// A thread that leaves keeps its block until all are released.
struct stack_change thread_switch(int64_t block, int64_t tid, struct thread *thread, uint64_t *mask)
{
	if (block == JOIN_NONE) {
		*mask |= thread->blocked;
		set_gs(&idle_block.thread);
		return (struct stack_change){ &thread->alternate_stack, NULL };
	}
	thread->view.context.tid = tid ? tid : SYS(gettid, 0);
	thread->blocked = *mask & KEPT_SIGNALS;
	*mask &= ~KEPT_SIGNALS;
	gate_refresh(thread);
	set_gs(thread);
	thread->alternate_stack =
		(stack_t){ .ss_sp = block_of(thread)->signal_stack, .ss_size = agent.signal_stack_bytes };
	return (struct stack_change){ &thread->alternate_stack, &thread->alternate_stack };
}

static int64_t stop(void)
{
	watch_forget();
	signals_give_back(&agent.actions, ~0ULL);
	agent.run++;
	calls_visit(restore_return);
	modules_forget();
	// A process that shares this memory without being one of its threads is still probed.
	if (!threads_release())
		return -EBUSY;
	arena_drop_unadopted();
	arenas_drop(0, UINT64_MAX);
	calls_release();
	loading_forget();
	SYS(munmap, agent_status.shared, shared_bytes());
	SYS(munmap, agent_status.script, agent_status.script_bytes);
	agent.script = NULL;
	agent.shared = NULL;
	agent_status.script = agent_status.shared = agent_status.arena_count = 0;
	return 0;
}

static int64_t adopt(const struct arena_entry *arena, bool is_loading)
{
	int64_t index = arena_adopt(arena);
	if (index >= 0)
		modules_adopt((uint32_t)index, is_loading);
	return index;
}

static int64_t carry_out(const struct agent_command *command, char *data)
{
	const uint64_t *argument = command->arguments;
	bool has_data = data && argument[1] <= MAILBOX_DATA_BYTES;
	switch (command->kind) {
	case COMMAND_START:
		return start(argument);
	case COMMAND_PREPARE:
		return prepare(argument[0]);
	case COMMAND_STOP:
		return stop();
	case COMMAND_MAP_ARENA:
		return arena_map(&command->arena);
	case COMMAND_ADOPT:
		return adopt(&command->arena, data != NULL);
	case COMMAND_KEEP_RETURNS:
		return agent.keeps_returns = true;
	case COMMAND_WRITE:
		return has_data ? write_code(argument[0], data, argument[1]) : -EINVAL;
	case COMMAND_READ:
		return has_data && safe_copy(data, (void *)argument[0], argument[1]) ? 0 : -EFAULT;
	case COMMAND_CALL:
		return ((int64_t(*)(void))argument[0])();
	default:
		return -EINVAL;
	}
}

static void command_run(struct agent_command *command, char *data)
{
	command->result = carry_out(command, data);
}

void command_from_controller(void)
{
	command_run(&controller_command, NULL);
	__atomic_store_n(&controller_command.is_done, 1, __ATOMIC_RELEASE);
	// A sleep would overwrite what the kernel has kept to restart the thread's own.
	while (controller_command.will_be_stopped && controller_is_alive())
		SYS(sched_yield, 0);
}
