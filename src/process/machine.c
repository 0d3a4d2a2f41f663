#include "process/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86_64/registers.h"
#include "base/file.h"
#include "base/scoped.h"
#include "process/access.h"

// The newest call that Stylet relies on is tried, since distributions add such calls to older versions. A
// kernel that knows it complains of the descriptor.
bool machine_check_kernel(struct error *err)
{
	if (waitid(P_PIDFD, INT_MAX, &(siginfo_t){ 0 }, WEXITED | WNOHANG) == 0 || errno != EINVAL)
		return true;
	struct utsname system = { 0 };
	uname(&system);
	return fail(err, "Linux %s cannot wait for a pidfd; use Linux 5.4 or later", system.release);
}

bool machine_check_cpu(struct error *err)
{
	return cpu_has_lahf() ||
	       fail(err, "this CPU lacks the lahf instruction, with which probes save the flags; in a "
			 "virtual machine, choose a CPU model that has lahf_lm");
}

bool machine_check_proc(struct error *err)
{
	char number[16] = "";
	if (readlink("/proc/self", number, sizeof(number) - 1) < 0)
		return fail(err,
			    "/proc is not there for this process; mount it with `mount -t proc proc /proc`");
	return strtol(number, NULL, 10) == getpid() ||
	       fail(err, "/proc belongs to another pid namespace; mount this one's, as `unshare "
			 "--mount-proc` does");
}

static bool may_trace_any(void)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capget, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, sets);
	return sets[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE);
}

static bool check_ptrace(struct error *err)
{
	// The kernel itself would say that there is no such process.
	if (ptrace(PTRACE_CONT, 0, 0, 0) < 0 && errno != ESRCH)
		return fail(err, "ptrace is forbidden; allow it in the container's seccomp profile or the "
				 "service's SystemCallFilter");
	int scope = yama_scope();
	return scope < 2 || (scope == 2 && may_trace_any()) ||
	       fail(err, "Yama forbids ptrace (kernel.yama.ptrace_scope is %d); %s", scope,
		    scope == 2 ? "run as root, or have it set to 1" : "only a reboot can lower that");
}

bool machine_check(struct error *err)
{
	return machine_check_kernel(err) && machine_check_cpu(err) && machine_check_proc(err) &&
	       check_ptrace(err);
}

bool machine_check_clients(struct error *err)
{
	return cpu_can_write_gs() ||
	       fail(err, "C clients need the FSGSBASE instructions: use Linux 5.9 or later, booted without "
			 "nofsgsbase, on a CPU that has them; scripts and recordings work without");
}

static bool patch(pid_t child, struct error *err)
{
	if (ptrace(PTRACE_SEIZE, child, 0, 0) < 0)
		return fail_os(err, "cannot trace a child, as when under a debugger or a security module "
				    "that forbids it");
	scoped_fd memory = process_open_memory(child, err);
	const void *code = (const void *)patch;
	return memory >= 0 && (memory_write(memory, (uint64_t)code, code, 1) ||
			       fail(err, "/proc/PID/mem cannot write to code; " FORCE_OVERRIDE_ADVICE));
}

bool machine_try_patching(struct error *err)
{
	if (!check_ptrace(err))
		return false;
	pid_t child = fork();
	if (child < 0)
		return fail_os(err, "cannot start a process");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
		_exit(0);
	}
	bool ok = patch(child, err);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return ok;
}

// A probed thread takes three mappings beside its own two. This leaves the program over half of them.
unsigned machine_most_threads(void)
{
	enum { USUAL_MOST_MAPPINGS = 65530, MAPPINGS_A_THREAD = 8 };
	scoped_fd fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
	scoped_memory char *text = file_read(fd, sizeof("2147483647"), NULL);
	return (unsigned)((text ? strtoul(text, NULL, 10) : USUAL_MOST_MAPPINGS) / MAPPINGS_A_THREAD);
}

bool machine_check_threads(size_t count, struct error *err)
{
	return count == 1 || count <= machine_most_threads() ||
	       fail(err, "it has %zu threads, and at most %u can be probed; raise vm.max_map_count", count,
		    machine_most_threads());
}
