#include "agent/host.h"

#include <linux/prctl.h>

#include "agent/core/clock.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/returns/calls.h"
#include "agent/syscalls/life.h"
#include "agent/syscalls/modules.h"
#include "runtime/calls.h"
#include "runtime/raise.h"

// Filled at run time, since the image has no relocations.
static union {
	struct services services;
	char room[sizeof(struct services) + RUNTIME_CALL_COUNT * sizeof(void *)];
} table;

void host_prepare(void)
{
	table.services.await_gate = gate_await;
	table.services.spill_calls = calls_spill;
	table.services.find_call = calls_find;
	table.services.find_address = modules_find_address;
#define X(name, function) table.services.runtime[RUNTIME_##name] = (void (*)(void))(function);
	RUNTIME_CALLS(X)
#undef X
	agent.services = &table.services;
}

bool host_read(struct script_context *context, void *to, uint64_t from, size_t size)
{
	(void)context;
	return safe_copy(to, (const void *)from, size);
}

int64_t host_read_string(struct script_context *context, char *to, uint64_t from, size_t size)
{
	(void)context;
	return safe_copy_string(to, from, size);
}

int64_t host_fact(struct script_context *context, enum host_fact fact)
{
	static const int16_t numbers[] = {
		[HOST_PPID] = __NR_getppid, [HOST_UID] = __NR_getuid,   [HOST_EUID] = __NR_geteuid,
		[HOST_GID] = __NR_getgid,   [HOST_EGID] = __NR_getegid, [HOST_CPU] = __NR_getcpu
	};
	(void)context;
	if (fact == HOST_ARGUMENTS_START || fact == HOST_ARGUMENTS_END)
		return (int64_t)agent.command_line[fact == HOST_ARGUMENTS_END];
	if (fact == HOST_INPUT)
		return -1;
	uint32_t cpu = 0;
	int64_t result = system_call(&(struct system_call){ numbers[fact], { (uint64_t)&cpu } });
	if (result < 0)
		return -1;
	return fact == HOST_CPU ? cpu : result;
}

int64_t runtime_signal(struct script_context *context, int64_t number)
{
	if (number != (int)number ||
	    SYS(tgkill, (uint64_t)SYS(getpid, 0), (uint64_t)SYS(gettid, 0), (uint64_t)number) < 0)
		return raise_with_number(context, "cannot send signal ", number, "");
	return 0;
}

void host_execname(struct script_context *context, char name[16])
{
	(void)context;
	if (life_former_name())
		memcpy(name, life_former_name(), PROGRAM_NAME_BYTES);
	else if (SYS(prctl, PR_GET_NAME, (uint64_t)name) < 0)
		memcpy(name, "?", 2);
}

int64_t host_clock(struct script_context *context)
{
	if (!agent.script->clock_is_counter)
		return clock_ask_kernel(TIME_OF_DAY);
	const struct shared_clock *clock = &context->shared->clock;
	const struct clock_rate *rate =
		&clock->rates[__atomic_load_n(&clock->current, __ATOMIC_ACQUIRE) != 0];
	return (int64_t)((unsigned __int128)__builtin_ia32_rdtsc() * rate->scale >> 32) + rate->offset;
}

bool host_pause(struct script_context *context, unsigned round)
{
	if (!controller_is_alive()) {
		gate_refresh(this_thread());
		return false;
	}
	back_off(round);
	return __atomic_load_n(&context->shared->state, __ATOMIC_ACQUIRE) == RUN_ACTIVE;
}

void host_ring_output(struct script_context *context)
{
	ring(&context->shared->output_bell);
}

// Counters that are a single instruction pass no gate, so the thread stays here until they have been read.
void host_stop(struct script_context *context)
{
	enum { WAIT_NS = 10000000, MOST_WAITS = 300 };
	struct thread *thread = this_thread();
	thread->is_blind = true;
	gate_refresh(thread);
	gate_leave(thread);
	ring(&context->shared->output_bell);
	uint32_t *frozen = &context->shared->frozen;
	for (int i = 0; i < MOST_WAITS && !__atomic_load_n(frozen, __ATOMIC_ACQUIRE) && controller_is_alive();
	     i++)
		futex_wait(frozen, 0, WAIT_NS);
}
