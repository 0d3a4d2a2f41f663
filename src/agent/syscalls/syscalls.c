// The hook before each system call that may matter, and the calls that need only a few lines.
#include <asm/prctl.h>
#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "agent/core/arenas.h"
#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/signals/signals.h"
#include "agent/syscalls/life.h"
#include "agent/syscalls/loading.h"
#include "agent/syscalls/modules.h"
#include "agent/syscalls/spawn.h"
#include "protocol/hooked_calls.h"

static struct system_call call_of(const struct hook *hook)
{
	const uint64_t *value = hook->registers.value;
	return (struct system_call){
		(int)value[RAX], { value[RDI], value[RSI], value[RDX], value[R10], value[R8], value[R9] }
	};
}

static enum verdict confine(struct hook *hook, const struct system_call *call, bool is_strict, bool is_filter)
{
	uint64_t filter = is_filter ? call->arguments[2] : 0;
	if ((!is_strict && !filter) || !seccomp_allows(call))
		return VERDICT_PASS;
	if (agent.host)
		agent.host->confined();
	return finish(hook, seccomp_install(call, filter));
}

static enum verdict before_prctl(struct hook *hook, const struct system_call *call)
{
	int option = (int)call->arguments[0];
	uint64_t value = call->arguments[1];
	if (option == PR_SET_TSC && value == PR_TSC_SIGSEGV)
		agent.counter_is_forbidden = true;
	// The program makes the call once more, in case the host has put the old choice back meanwhile.
	if (option == PR_SET_PTRACER && agent.host && system_call(call) == 0)
		agent.host->ptracer_chosen((int)value);
	if (option != PR_SET_SECCOMP)
		return VERDICT_PASS;
	return confine(hook, call, value == SECCOMP_MODE_STRICT, value == SECCOMP_MODE_FILTER);
}

// The controller takes Stylet out of the process and restarts this call, and the request never returns.
static enum verdict give_way(struct thread *thread, struct hook *hook, enum obstacle obstacle)
{
	if (agent.host)
		agent.give_way(thread, hook, obstacle);
	struct agent_request request = { .kind = REQUEST_GIVE_WAY,
					 .arguments = { (uint64_t)&hook->registers,
							hook_return_address(thread, hook), obstacle } };
	mailbox_ask(thread, &request, NULL);
	return finish(hook, -EPERM);
}

// All probes find their thread through %gs, and make returns that a shadow stack would refuse.
static enum verdict before_arch_prctl(struct thread *thread, struct hook *hook,
				      const struct system_call *call)
{
	enum { ENABLE_SHADOW_STACK = 0x5001 }; // ARCH_SHSTK_ENABLE, from Linux 6.6
	enum { REQUEST_FEATURE = 0x1023 };     // ARCH_REQ_XCOMP_PERM, from Linux 5.16
	const uint64_t unset = 0;
	switch ((int)call->arguments[0]) {
	case ARCH_GET_GS:
		return finish(hook,
			      safe_copy((void *)call->arguments[1], &unset, sizeof(unset)) ? 0 : -EFAULT);
	case ARCH_SET_GS:
		return give_way(thread, hook, OBSTACLE_GS);
	case REQUEST_FEATURE:
		return emulate_feature_request(thread, call, hook);
	case ENABLE_SHADOW_STACK:
		return give_way(thread, hook, OBSTACLE_SHADOW_STACK);
	default:
		return VERDICT_PASS;
	}
}

static enum verdict judge(struct thread *thread, struct hook *hook)
{
	struct system_call call = call_of(hook);
	if (is_in_host(thread))
		return VERDICT_PASS;
	if (call.number == __NR_rt_sigaction)
		return emulate_sigaction(thread, hook);
	if (call.number == __NR_rt_sigreturn)
		return emulate_sigreturn(thread, (struct ucontext *)(hook->registers.value[RSP] + RED_ZONE));
	if (call.number == __NR_munmap)
		before_munmap(&call);
	if (is_idle(thread))
		return VERDICT_PASS;

	if (agent.host && is_identity_call(call.number))
		agent.host->changing_identity(call.number, call.arguments);
	switch (call.number) {
	case __NR_rt_sigprocmask:
		return emulate_sigprocmask(thread, hook);
	case __NR_sigaltstack:
		return emulate_sigaltstack(thread, hook);
	case __NR_clone:
	case __NR_clone3:
	case __NR_fork:
	case __NR_vfork:
		return before_clone(thread, hook);
	case __NR_execve:
	case __NR_execveat:
		return before_exec(thread, hook);
	case __NR_exit:
		hook_thread_exit(thread, (int)call.arguments[0]);
	case __NR_exit_group:
		life_end_all(thread);
		if (agent.host)
			agent.host->process_ending((int)call.arguments[0]);
		return VERDICT_PASS;
	case __NR_close:
		if (agent.host)
			agent.host->closing((int)call.arguments[0]);
		else
			modules_before_close(thread);
		return VERDICT_PASS;
	case __NR_mmap:
		return maps_code(&call) ? finish(hook, map_code(thread, &call)) : VERDICT_PASS;
	case __NR_seccomp:
		return confine(hook, &call, (int)call.arguments[0] == SECCOMP_SET_MODE_STRICT,
			       (int)call.arguments[0] == SECCOMP_SET_MODE_FILTER);
	case __NR_prctl:
		return before_prctl(hook, &call);
	case __NR_arch_prctl:
		return before_arch_prctl(thread, hook, &call);
	default:
		return VERDICT_PASS;
	}
}

void hook_syscall(struct thread *thread, struct hook *hook)
{
	hook->registers.value[RCX] = judge(thread, hook);
}
