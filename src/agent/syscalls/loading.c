#include "agent/syscalls/loading.h"

#include <linux/fcntl.h>

#include "agent/core/arenas.h"
#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/threads.h"
#include "agent/signals/signals.h"
#include "agent/stacks/backtrace.h"
#include "agent/watch/watch.h"

enum { MMAP_LENGTH = 1, MMAP_PROTECTION, MMAP_FLAGS, MMAP_FD, MMAP_OFFSET, MOST_CHOICES = 1024 };

// The choices of IFUNC resolvers that have been reported, as a resolver runs again for each reference.
static struct {
	struct choice {
		uint64_t site, function;
	} of[MOST_CHOICES];
	uint32_t count;
} reported;

bool maps_code(const struct system_call *call)
{
	return (call->arguments[MMAP_PROTECTION] & PROT_EXEC) &&
	       (call->arguments[MMAP_FLAGS] & (MAP_TYPE | MAP_ANONYMOUS)) == MAP_PRIVATE &&
	       seccomp_allows(call);
}

// The controller may not be allowed to look at this process's descriptors.
static void read_path(char path[MAILBOX_DATA_BYTES], uint32_t fd)
{
	char link[32] = "/proc/thread-self/fd/";
	size_t end = sizeof("/proc/thread-self/fd/");
	for (uint32_t rest = fd; rest >= 10; rest /= 10)
		end++;
	do
		link[--end] = (char)('0' + fd % 10);
	while (fd /= 10);
	int64_t length = SYS(readlinkat, AT_FDCWD, (uint64_t)link, (uint64_t)path, MAILBOX_DATA_BYTES - 1);
	path[length < 0 ? 0 : length] = 0;
}

// The new code may be a C library, and with its system calls unhooked nothing here is safe. SIGTRAP stays
// with the agent if there are perf events, or traps that cannot be taken out.
static void retire(struct thread *thread)
{
	count_missed_process();
	if (threads_alive() > 1 || thread->slots_ready)
		return;
	bool needs_traps = !arenas_disarm_traps() || agent.script->has_events;
	uint64_t signals = needs_traps ? ~SIGNAL_BIT(SIGTRAP) : ~0ULL;
	pages_give_up(0);
	signals_give_back(thread->actions, signals);
	signals_set_mask(SIG_BLOCK, thread->blocked & signals, NULL);
	thread_leave(thread);
}

int64_t map_code(struct thread *thread, const struct system_call *call)
{
	int64_t address = raw_system_call(call);
	if (address < 0)
		return address;
	if (agent.host) {
		agent.host->code_mapped(address, call->arguments[MMAP_LENGTH], (int)call->arguments[MMAP_FD],
					call->arguments[MMAP_OFFSET]);
		return address;
	}
	char path[MAILBOX_DATA_BYTES];
	read_path(path, (uint32_t)call->arguments[MMAP_FD]);
	struct agent_request request = {
		.kind = REQUEST_MAPPED,
		.arguments = { address, call->arguments[MMAP_OFFSET], (uint32_t)call->arguments[MMAP_FD],
			       call->arguments[MMAP_LENGTH] },
	};
	if (agent.shared->state != RUN_ACTIVE || mailbox_ask(thread, &request, path) < 0)
		retire(thread);
	return address;
}

void before_munmap(const struct system_call *call)
{
	uint64_t start = call->arguments[0],
		 end = (start + call->arguments[1] + PAGE_BYTES - 1) & -PAGE_BYTES;
	if (start % PAGE_BYTES)
		return;
	if (agent.vdso_clock >= start && agent.vdso_clock < end)
		agent.vdso_clock = 0;
	if (agent.host && !is_idle(this_thread()))
		agent.host->unmapping(start, end);
	if (!arenas_drop(start, end))
		return;
	loading_forget();
	watch_modules_changed(this_thread(), true);
}

void loading_forget(void)
{
	reported.count = 0;
	backtrace_forget();
}

void hook_resolved(struct thread *thread, struct hook *hook)
{
	struct choice choice = { hook_return_address(thread, hook), hook->registers.value[RAX] };
	const struct arena_entry *arena = arena_holding(choice.site);
	if (is_idle(thread) || !arena || agent.shared->state != RUN_ACTIVE)
		return;
	if (agent.host) {
		if (!is_in_host(thread))
			agent.host->resolved(hook_operand(thread, hook), choice.function);
		return;
	}
	for (uint32_t i = 0; i < reported.count; i++)
		if (reported.of[i].site == choice.site && reported.of[i].function == choice.function)
			return;
	struct agent_request request = {
		.kind = REQUEST_RESOLVED,
		.arguments = { arena->module, arena->bias, hook_operand(thread, hook), choice.function,
			       threads_alive() },
	};
	if (mailbox_ask(thread, &request, NULL) < 0)
		count_missed_process();
	agent_lock();
	if (reported.count < MOST_CHOICES)
		reported.of[reported.count++] = choice;
	agent_unlock();
}
