#include "control/attach.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "control/inject/removal.h"

static int yama_scope(void)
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

// The caller closes the link's memory.
static bool open_link(struct link *link, pid_t pid, struct error *err)
{
	struct process_status status;
	*link = (struct link){ .pid = pid, .memory = -1 };
	if (!proc_status(pid, &status))
		return fail(err, "there is no process %d", pid);
	if (status.group != pid)
		return fail(err, "%d is a thread; name its process, %d", pid, status.group);
	pid_t thread = live_thread(pid);
	if (!thread)
		return fail(err, "process %d has ended", pid);
	link->memory = proc_open(thread, "mem", O_RDWR);
	if (link->memory < 0)
		return errno == EACCES || errno == EPERM
			       ? explain_refusal(pid, &status, err)
			       : fail_os(err, "cannot open the memory of process %d", pid);
	scoped_mappings mappings = { 0 };
	if (!proc_mappings(thread, &mappings, err))
		return false;
	int64_t agent = find_agent(link->memory, &mappings, err);
	link->agent = (uint64_t)agent;
	return agent >= 0 || fail_within(err, "cannot work on process %d", pid);
}

// Returns where the run's shared memory is, or 0.
static uint64_t read_probing(const struct link *link, struct probing *probing_ret)
{
	scoped_memory struct agent_status *status = allocate(1, sizeof(*status));
	uint32_t controller = FUTEX_OWNER_DIED;
	*probing_ret =
		(struct probing){ .is_probed = link->agent && link_status(link, status) && status->script };
	if (probing_ret->is_probed)
		memory_read(link->memory, status->shared + offsetof(struct shared_header, controller),
			    &controller, sizeof(controller));
	if (!(controller & FUTEX_OWNER_DIED))
		probing_ret->controller = (pid_t)(controller & FUTEX_TID_MASK);
	return status->shared;
}

bool probing_of(pid_t pid, struct probing *probing_ret, struct error *err)
{
	struct link link;
	bool ok = open_link(&link, pid, err);
	scoped_fd memory = link.memory;
	if (ok && memory >= 0)
		read_probing(&link, probing_ret);
	return ok;
}

static bool clean_up(const struct link *link, struct error *err)
{
	enum { TRIES = 10 };
	sigset_t child, before;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, &before);
	bool ok = remove_probes(link, NULL, err);
	for (int i = 0; !ok && err->number == EAGAIN && i < TRIES; i++)
		ok = remove_probes(link, NULL, err);
	ok = ok && (!has_leftovers(link) || remove_leftovers(link, err));
	sigprocmask(SIG_SETMASK, &before, NULL);
	return ok || fail_within(err, "cannot take the probes out of process %d", link->pid);
}

static bool check_seccomp(pid_t pid, bool allow_seccomp, struct error *err)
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
		else if (!allow_seccomp && (theirs.seccomp_filters > ours.seccomp_filters ||
					    theirs.seccomp_mode > ours.seccomp_mode))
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

bool attach_check(pid_t pid, bool allow_seccomp, struct error *err)
{
	struct link link;
	struct probing probing;
	if (pid == getpid())
		return fail(err, "Stylet cannot probe itself");
	bool ok = open_link(&link, pid, err);
	scoped_fd memory = link.memory;
	if (!ok || memory < 0)
		return false;
	if (is_32_bit(pid))
		return fail(
			err,
			"process %d runs a 32-bit program, and Stylet probes only x86-64; use a 64-bit build",
			pid);
	read_probing(&link, &probing);
	if (probing.controller)
		return fail(err,
			    "process %d is already probed by Stylet (process %d); put both scripts in one, "
			    "or end that "
			    "run with `stylet detach %d`",
			    pid, probing.controller, pid);
	return check_seccomp(pid, allow_seccomp, err) && (!probing.is_probed || clean_up(&link, err));
}

// A controller that has given up on the probes still waits for a program that it launched.
static bool has_finished(const struct link *link, uint64_t shared)
{
	uint32_t finished;
	return memory_read(link->memory, shared + offsetof(struct shared_header, finished), &finished,
			   sizeof(finished)) &&
	       finished;
}

bool detach_process(pid_t pid, struct error *err)
{
	struct link link;
	struct probing probing;
	bool ok = open_link(&link, pid, err);
	scoped_fd memory = link.memory;
	if (!ok)
		return false;
	uint64_t shared = read_probing(&link, &probing);
	if (!probing.is_probed && !has_leftovers(&link))
		return fail(err, "process %d is not probed; `stylet ps` lists those that are", pid);
	// As exit() does: the controller looks at the state many times a second.
	uint32_t state = RUN_EXITED;
	uint64_t address = shared + offsetof(struct shared_header, state);
	if (probing.controller && memory_read(memory, address, &state, sizeof(state)) && state == RUN_ACTIVE)
		memory_write(memory, address, &(uint32_t){ RUN_EXITED }, sizeof(state));
	for (int64_t deadline = monotonic_ns() + 10 * NS_PER_SECOND;
	     probing.controller && !has_finished(&link, shared); read_probing(&link, &probing)) {
		if (monotonic_ns() > deadline)
			return fail(err,
				    "Stylet (process %d) has not taken its probes out of process %d; if it "
				    "is stopped, "
				    "continue or kill it, and try again",
				    probing.controller, pid);
		sleep_ns(2 * NS_PER_MS);
	}
	return clean_up(&link, err);
}
