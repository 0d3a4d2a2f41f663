// The processes of a run.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "control/inject/removal.h"
#include "control/job.h"
#include "process/mappings.h"

enum { MOST_REMOVAL_TRIES = 20 };

struct follower *follower_numbered(const struct job *job, uint32_t number)
{
	vector_each(follower, &job->followers)
		if ((*follower)->number == number)
			return *follower;
	return NULL;
}

struct follower *follower_with_pid(const struct job *job, pid_t pid)
{
	vector_each(follower, &job->followers)
		if ((*follower)->link.pid == pid)
			return *follower;
	return NULL;
}

struct follower *follower_add(struct job *job, struct follower follower)
{
	struct process_status status;
	follower.is_in_namespace = proc_status(follower.link.pid, &status) && status.is_in_namespace;
	follower.pidfd = follower.link.memory < 0 ? (int)syscall(SYS_pidfd_open, follower.link.pid, 0) : -1;
	struct follower *added = allocate(1, sizeof(*added));
	*added = follower;
	vector_push(&job->followers, added);
	recorder_add_process(job, added->number, added->link.pid);
	return added;
}

static void forget(struct job *job, struct follower *follower)
{
	vector_each(other, &job->followers) {
		if (*other == follower) {
			*other = job->followers.items[--job->followers.count];
			break;
		}
	}
	job->slot_hits += perf_events_close(&follower->events);
	close(follower->link.memory);
	close(follower->pidfd);
	free(follower);
}

void follower_drop(struct job *job, struct follower *follower)
{
	struct mailbox *boxes = run_mailboxes(&job->memory);
	for (int i = 0; i < MAILBOX_COUNT; i++) {
		// A newborn child asks under its parent's number.
		if (boxes[i].owner == follower->number && !boxes[i].newborn) {
			boxes[i].state = MAILBOX_IDLE;
			__atomic_store_n(&boxes[i].owner, 0, __ATOMIC_RELEASE);
		}
	}
	script_host_release(job->host, follower->number);
	recorder_drop_process(job, follower->number);
	// A child that has yet to be heard will be like its parent.
	if (job->memory.shared->forks_unheard > 0)
		vector_push(&job->departed, *follower);
	else
		job->departed.count = 0;
	forget(job, follower);
}

// The descriptor stays with the address space, which ends with an exit or an exec.
static bool is_alive(const struct follower *follower)
{
	char byte;
	if (follower->link.memory >= 0)
		return memory_read(follower->link.memory, follower->link.agent, &byte, 1);
	return follower->pidfd >= 0 && poll(&(struct pollfd){ follower->pidfd, POLLIN, 0 }, 1, 0) == 0;
}

// Its memory goes a moment before waitpid() says how it ended, or that it has made an exec.
static bool is_about_to_report(const struct job *job, const struct follower *follower)
{
	pid_t pid = follower->link.pid;
	if (exec_is_watched(job, follower->exec_tid))
		return true;
	if (pid != job->launch.pid || job->launch_has_ended)
		return false;
	scoped_memory char *program = proc_link(pid, "exe");
	return !program && errno == ENOENT;
}

void followers_sweep(struct job *job)
{
	for (size_t i = job->followers.count; i--;)
		if (!is_alive(job->followers.items[i]) && !is_about_to_report(job, job->followers.items[i]))
			follower_drop(job, job->followers.items[i]);
}

void followers_remove(struct job *job)
{
	for (size_t i = job->followers.count; i--;) {
		struct follower *follower = job->followers.items[i];
		struct error err;
		perf_events_stop(&follower->events);
		if (is_alive(follower) && !remove_probes(&follower->link, NULL, &err) && is_alive(follower)) {
			// A thread in the middle of an exec is traced already.
			bool may_pass = err.number == EAGAIN || job->execs.count;
			if (may_pass && ++follower->removal_tries < MOST_REMOVAL_TRIES)
				continue;
			notice(job->options->warn,
			       "warning: the probes in process %d are switched off but stay in place: %s",
			       follower->link.pid, err.message);
		}
		forget(job, follower);
	}
}

// A process says who it is, so the kernel is asked whether that one really has this run's memory.
static bool is_of_this_run(const struct job *job, pid_t pid)
{
	scoped_mappings mappings = { 0 };
	struct error err;
	// Nothing is done to a process that cannot be looked at.
	if (!proc_mappings(has_ended(pid) ? live_thread(pid) : pid, &mappings, &err))
		return err.number == EACCES && geteuid() != 0;
	const struct mapping *shared = mapping_named(&mappings, "/memfd:" SHARED_FILE_NAME);
	return shared && shared->inode == job->memory.shared_inode;
}

static bool is_known_as(pid_t pid, pid_t inner_pid)
{
	struct process_status status;
	return proc_status(pid, &status) && status.inner_pid == inner_pid;
}

static bool is_new_process(const struct job *job, pid_t pid)
{
	const struct follower *known = follower_with_pid(job, pid);
	return pid != getpid() && !(known && is_alive(known)) && is_of_this_run(job, pid);
}

pid_t find_process(const struct job *job, const struct follower *relative, pid_t inner_pid)
{
	if (!relative->is_in_namespace && inner_pid > 1 && is_new_process(job, inner_pid))
		return inner_pid;
	pid_list all = { 0 };
	pid_t found = 0;
	proc_processes(&all);
	for (size_t i = all.count; i-- && !found;)
		if (is_known_as(all.items[i], inner_pid) && is_new_process(job, all.items[i]))
			found = all.items[i];
	vector_free(&all);
	return found;
}

pid_t find_thread(pid_t pid, pid_t inner_tid)
{
	pid_list all = { 0 };
	pid_t found = 0;
	proc_threads(pid, &all);
	for (size_t i = 0; i < all.count && !found; i++)
		if (all.count == 1 || is_known_as(all.items[i], inner_tid))
			found = all.items[i];
	vector_free(&all);
	return found;
}

bool follow(struct job *job, struct stopped_process *stopped, bool is_fresh, const struct pending_exec *exec,
	    struct error *err)
{
	scoped_fd memory = proc_open(stopped->threads.items[0].tid, "mem", O_RDWR);
	if (memory < 0)
		return fail_os(err, "cannot open its memory");
	struct injection injection = { .subjects = &job->subjects,
				       .memory = &job->memory,
				       .stopped = stopped,
				       .process_number = ++job->last_process_number,
				       .is_fresh = is_fresh,
				       .filters = exec ? exec->filters : NULL,
				       .former = exec ? &exec->former : NULL,
				       .link = { .pid = stopped->pid, .memory = memory } };
	bool ok = inject(&injection, err);
	// Asked now, as a short program may be over soon after its release.
	if (!ok && !live_thread(stopped->pid))
		err->number = ESRCH;
	struct perf_events events = { 0 };
	if (ok)
		triggers_start(job, &events, stopped);
	// The threads take their signal masks from the memory. A new program waits a little longer, so that a
	// trace knows of it before its first sample.
	if (!ok || !is_fresh)
		process_release(stopped);
	if (!ok) {
		script_host_release(job->host, injection.process_number);
		return false;
	}
	injection.link.memory = fd_take(&memory);
	follower_add(job, (struct follower){ .number = injection.process_number,
					     .link = injection.link,
					     .script = injection.script,
					     .events = events,
					     .program = injection.program });
	if (is_fresh)
		process_release(stopped);
	return true;
}
