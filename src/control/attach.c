#include "control/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "control/inject/removal.h"
#include "process/access.h"
#include "process/mappings.h"
#include "process/starting.h"

// The caller closes the link's memory.
static bool open_link(struct link *link, pid_t pid, struct error *err)
{
	*link = (struct link){ .pid = pid, .memory = process_open_memory(pid, err) };
	scoped_mappings mappings = { 0 };
	if (link->memory < 0 || !proc_mappings(live_thread(pid), &mappings, err))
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

bool attach_check(pid_t pid, bool allow_seccomp, struct error *err)
{
	struct link link;
	struct probing probing;
	if (pid == getpid())
		return fail(err, "Stylet cannot probe itself");
	process_await_start(pid);
	bool ok = open_link(&link, pid, err);
	scoped_fd memory = link.memory;
	if (!ok || memory < 0)
		return false;
	read_probing(&link, &probing);
	if (probing.controller)
		return fail(err,
			    "process %d is already probed by Stylet (process %d); put both scripts in one, "
			    "or end that "
			    "run with `stylet detach %d`",
			    pid, probing.controller, pid);
	return process_check_attachable(pid, allow_seccomp, err) &&
	       (!probing.is_probed || clean_up(&link, err));
}

// A controller that has given up on the probes still waits for a program that it launched.
static bool has_finished(const struct link *link, uint64_t shared)
{
	struct shared_header header;
	return memory_read(link->memory, shared, &header, offsetof(struct shared_header, losses)) &&
	       header.finished && header.frozen;
}

// A controller still holds the process for a moment after the agent shows no probes.
static bool is_held_by(pid_t pid, pid_t controller)
{
	struct process_status status;
	return controller && proc_status(live_thread(pid), &status) && status.tracer == controller;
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
	pid_t controller = probing.controller;
	for (int64_t deadline = monotonic_ns() + 10 * NS_PER_SECOND;
	     (probing.controller && !has_finished(&link, shared)) || is_held_by(pid, controller);
	     read_probing(&link, &probing)) {
		if (monotonic_ns() > deadline)
			return fail(err,
				    "Stylet (process %d) has not taken its probes out of process %d; if it "
				    "is stopped, "
				    "continue or kill it, and try again",
				    controller, pid);
		sleep_ns(2 * NS_PER_MS);
	}
	return clean_up(&link, err);
}
