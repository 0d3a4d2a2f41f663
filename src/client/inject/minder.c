#include "client/inject/minder.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "client/boot/boot.h"

static bool is_stopped(const struct stopped_process *stopped, pid_t tid)
{
	vector_each(thread, &stopped->threads)
		if (thread->tid == tid)
			return true;
	return false;
}

// What clone returned is its id in the process's own namespace. The list has the youngest last.
pid_t minder_begin(const struct stopped_process *stopped)
{
	pid_list tids = { 0 };
	proc_threads(stopped->pid, &tids);
	pid_t tid = tids.count ? tids.items[tids.count - 1] : 0;
	vector_free(&tids);
	return tid && !is_stopped(stopped, tid) && ptrace(PTRACE_SEIZE, tid, 0, 0) == 0 ? tid : 0;
}

// The thread blocks all others, but for the one that abort() lets in.
static bool is_crash(pid_t tid, int wait_status)
{
	siginfo_t info;
	return wait_status >> 16 == 0 && ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0 &&
	       (info.si_signo == SIGABRT ? info.si_code == SI_TKILL
					 : info.si_code > 0 && info.si_signo != SIGSTOP);
}

bool minder_poll(pid_t tid, int memory, uint64_t reply)
{
	int status;
	pid_t waited = waitpid(tid, &status, WNOHANG | __WALL);
	if (waited <= 0 || !WIFSTOPPED(status))
		return waited == 0;
	struct machine_state state;
	struct boot_rescue rescue = { 0 };
	memory_read(memory, reply + offsetof(struct boot_reply, rescue), &rescue, sizeof(rescue));
	if (!rescue.pc || !is_crash(tid, status) || ptrace(PTRACE_GETREGS, tid, 0, &state.raw) < 0) {
		tracee_pass_on(tid, status, true);
		return true;
	}
	state_divert(&state, rescue.pc, rescue.sp);
	ptrace(PTRACE_SETREGS, tid, 0, &state.raw);
	ptrace(PTRACE_CONT, tid, 0, 0);
	return true;
}
