#include "process/access.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/scoped.h"

int yama_scope(void)
{
	scoped_file file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	return file ? fgetc(file) - '0' : 0;
}

static bool explain_refusal(pid_t pid, const struct process_status *status, struct error *err)
{
	if (geteuid() == 0)
		return fail(err,
			    "process %d cannot be traced even by root: that takes CAP_SYS_PTRACE (in a "
			    "container, "
			    "--cap-add SYS_PTRACE) and kernel.yama.ptrace_scope below 3",
			    pid);
	if (status->real_uid != geteuid())
		return fail(err,
			    "process %d belongs to another user (uid %u); run Stylet as that user or as root",
			    pid, status->real_uid);
	if (status->effective_uid != geteuid())
		return fail(err, "process %d runs a setuid program; run Stylet as root", pid);
	if (yama_scope() > 0)
		return fail(err,
			    "Yama forbids attaching to process %d (kernel.yama.ptrace_scope is %d); launch "
			    "the program "
			    "from Stylet, run Stylet as root, or have the setting changed to 0",
			    pid, yama_scope());
	return fail(err,
		    "process %d is not dumpable: it is setgid, has capabilities, has changed its user or has "
		    "asked "
		    "for it; run Stylet as root",
		    pid);
}

int process_open_memory(pid_t pid, struct error *err)
{
	struct process_status status;
	pid_t thread = live_thread(pid);
	int memory = -1;
	if (!proc_status(pid, &status))
		fail(err, "there is no process %d", pid);
	else if (status.group != pid)
		fail(err, "%d is a thread; name its process, %d", pid, status.group);
	else if (!thread)
		fail(err, "process %d has ended", pid);
	else if ((memory = proc_open(thread, "mem", O_RDWR)) < 0 && (errno == EACCES || errno == EPERM))
		explain_refusal(pid, &status, err);
	else if (memory < 0)
		fail_os(err, "cannot open the memory of process %d", pid);
	return memory;
}

// One that both have, as in a container, is known to allow Stylet's calls. Uncounted ones may be any.
static bool has_own_filter(const struct process_status *theirs, const struct process_status *ours)
{
	return theirs->seccomp_mode &&
	       (!theirs->seccomp_filters || theirs->seccomp_filters > ours->seccomp_filters);
}

static bool check_threads(pid_t pid, bool allow_seccomp, struct error *err)
{
	struct process_status ours, theirs;
	pid_list threads = { 0 };
	bool ok = true;
	proc_status(getpid(), &ours);
	proc_threads(pid, &threads);
	for (size_t i = 0; ok && i < threads.count; i++) {
		if (!proc_status(threads.items[i], &theirs))
			continue;
		if (theirs.tracer)
			ok = fail(err,
				  "process %d is already traced by process %d; detach that debugger or "
				  "tracer first",
				  pid, theirs.tracer);
		else if (theirs.seccomp_mode == 1)
			ok = fail(err,
				  "process %d is in seccomp's strict mode, where attaching would kill it; "
				  "launch it from Stylet",
				  pid);
		else if (theirs.has_shadow_stack)
			ok = fail(err, "process %d has " SHADOW_STACK_TROUBLE, pid);
		else if (!allow_seccomp && has_own_filter(&theirs, &ours))
			ok = fail(err,
				  "process %d has a seccomp filter, which cannot be read and may kill it for "
				  "the agent's system "
				  "calls; launch it from Stylet, or take the risk with --allow-seccomp",
				  pid);
	}
	vector_free(&threads);
	return ok;
}

static bool is_32_bit(pid_t pid)
{
	unsigned char identity[EI_NIDENT];
	scoped_fd program = proc_open(pid, "exe", O_RDONLY);
	return read(program, identity, sizeof(identity)) == sizeof(identity) &&
	       identity[EI_CLASS] == ELFCLASS32;
}

bool process_check_attachable(pid_t pid, bool allow_seccomp, struct error *err)
{
	if (is_32_bit(pid))
		return fail(
			err,
			"process %d runs a 32-bit program, and Stylet probes only x86-64; use a 64-bit build",
			pid);
	return check_threads(pid, allow_seccomp, err);
}
