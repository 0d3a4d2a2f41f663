// Maps the agent, and gives it the host's functions.
#include <errno.h>
#include <sys/mman.h>

#include "client/host/core/vectors.h"
#include "client/host/nudges.h"
#include "client/host/recovery.h"
#include "client/host/site_entry.h"
#include "client/host/threads.h"
#include "client/lifecycle/internal.h"
#include "process/machine.h"

extern const struct agent_header hosted_agent_image;

static struct agent_calls agent_calls;
static struct host_calls host_calls;

static void note_confinement(void)
{
	host.is_confined = true;
}

static void note_ptracer(int pid)
{
	*thread_ptracer(thread_self()) = pid;
}

static bool takes_signal(const void *info, void *context)
{
	return recovery_takes_signal(info, context) || nudges_take_foreign(info);
}

// Mapped from the library's file, its pages cost nothing until they are used.
static const struct agent_header *map_agent(void)
{
	size_t text_bytes = hosted_agent_image.text_bytes;
	void *base = mmap(NULL, hosted_agent_image.total_bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	void *image = (void *)&hosted_agent_image;
	if (base == MAP_FAILED ||
	    mremap(image, text_bytes, text_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, base) != base)
		return NULL;
	// Nothing else may come to lie within the library.
	(void)mmap(image, text_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	return mprotect(base, text_bytes, PROT_READ | PROT_EXEC) == 0 ? base : NULL;
}

bool agent_link(struct error *err)
{
	if (host.agent)
		return true;
	if (!machine_check_clients(err))
		return false;
	if (!(host.agent_image = map_agent()))
		return errno == EACCES || errno == EPERM
			       ? fail(err,
				      "the process may not make memory executable, which C clients need; "
				      "lift its MemoryDenyWriteExecute or PR_SET_MDWE, or use a script")
			       : fail_os(err, "cannot map the agent");
	__builtin_cpu_init();
	vector_features = (struct vector_features){ __builtin_cpu_supports("avx") != 0,
						    __builtin_cpu_supports("avx512bw") != 0 };
	host_calls = (struct host_calls){
		.code = (uint64_t)site_code,
		.code_end = (uint64_t)site_code_end,
		.stack_bytes = host_stack_bytes(),
		.signal_stack_bytes = host.settings.options.signal_stack_size,
		.most_threads = machine_most_threads(),
		.child_coming = threads_child_coming,
		.child_gone = threads_child_gone,
		.thread_began = threads_began,
		.thread_ending = ending_of_thread,
		.process_ending = ending_of_process,
		.process_dying = ending_by_signal,
		.before_fork = following_before_fork,
		.after_fork = following_after_fork,
		.before_exec = following_before_exec,
		.exec_failed = following_exec_failed,
		.changing_identity = nudges_change_identity,
		.ptracer_chosen = note_ptracer,
		.confined = note_confinement,
		.give_way = detach_for,
		.code_mapped = modules_code_mapped,
		.closing = modules_closing,
		.unmapping = modules_unmapping,
		.resolved = sites_resolved,
		.returned = sites_returned_to_stub,
		.takes_signal = takes_signal,
	};
	uint64_t base = (uint64_t)host.agent_image;
	((agent_hosted_entry *)(base + host.agent_image->hosted_entry))(&agent_calls);
	agent_calls.start(&host_calls);
	host.idle_gs = base + host.agent_image->idle_gs;
	host.agent = &agent_calls;
	return true;
}
