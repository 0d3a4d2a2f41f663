// Follows processes over exec, and waits for children.
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/scoped.h"
#include "control/job.h"

enum { MOST_UNFOLLOWED_NAMED = 10 };

void exec_unfollowed(struct job *job, pid_t pid, const char *name, const char *why)
{
	if (job->unfollowed++ < MOST_UNFOLLOWED_NAMED)
		notice(job->options->warn, "warning: %s (process %d) runs unprobed: %s", name, pid, why);
	else if (job->unfollowed == MOST_UNFOLLOWED_NAMED + 1)
		notice(job->options->warn, "warning: more programs run unprobed; they are not named");
}

static struct pending_exec *pending_for(const struct job *job, pid_t tid)
{
	vector_each(pending, &job->execs)
		if (pending->tid == tid)
			return pending;
	return NULL;
}

static struct former_program describe_former(const struct job *job, pid_t tid, const struct module_file *file)
{
	struct former_program former = { 0 };
	struct process_status status;
	if (!file || !script_has_points(job->script, POINT_PROCESS_END))
		return former;
	former.file = file;
	bool is_named = proc_status(tid, &status) && *status.name;
	snprintf(former.name, sizeof(former.name), "%.15s", is_named ? status.name : "?");
	return former;
}

// Takes the filters. The kernel keeps a setuid program's rights from it if its tracer is not root.
void exec_watch(struct job *job, pid_t tid, const char *location, const char *name,
		struct seccomp_filters *filters, const struct module_file *former)
{
	scoped_memory char *interpreter = geteuid() == 0 ? NULL : find_interpreter(location);
	if (interpreter && gains_rights(interpreter)) {
		exec_unfollowed(job, tid, name,
				"it is setuid, setgid or has capabilities; only root can trace it");
	} else if (pending_for(job, tid)) {
		// The thread has come back to its exec after a signal.
	} else if (tracee_watch_exec(tid)) {
		vector_push(&job->execs,
			    (struct pending_exec){ tid, filters, describe_former(job, tid, former) });
		return;
	} else {
		exec_unfollowed(job, tid, name,
				errno == EPERM ? "ptrace is not allowed; the process may be traced already, "
						 "have changed its "
						 "user, or have made itself undumpable"
					       : strerror(errno));
	}
	free(filters);
}

bool exec_is_watched(const struct job *job, pid_t tid)
{
	return pending_for(job, tid);
}

void exec_forget(struct job *job, pid_t tid)
{
	struct pending_exec *pending = pending_for(job, tid);
	if (!pending)
		return;
	struct pending_exec forgotten = *pending;
	*pending = job->execs.items[--job->execs.count];
	job->execs.items[job->execs.count].filters = NULL;
	free(forgotten.filters);
}

static void after_exec(struct job *job, pid_t pid)
{
	pid_t former_tid = tracee_former_tid(pid);
	const struct pending_exec *pending = pending_for(job, former_tid);
	struct follower *former = follower_with_pid(job, pid);
	if (former) {
		recorder_end_process(job, former->number, PROCESS_REPLACED, 0);
		follower_drop(job, former);
	}

	struct tracee thread;
	struct error err;
	scoped_stop stopped = { .pid = pid };
	bool is_stopped = tracee_after_exec(&thread, pid);
	vector_push(&stopped.threads, thread);
	scoped_memory char *name = proc_link(pid, "exe");
	if (is_stopped && pending && job_is_active(job)) {
		// Every process of the run can write the shared memory, so one with more rights is kept out
		// of it.
		bool ok =
			state_is_64_bit(&thread.state) && proc_auxiliary(pid, AT_SECURE)
				? fail(&err, "it is setuid, setgid or has capabilities; attach to it with -p")
				: follow(job, &stopped, true, pending, &err);
		if (!ok && err.number != ESRCH)
			exec_unfollowed(job, pid, name ? name : "a program", err.message);
	}
	exec_forget(job, former_tid);
	exec_forget(job, pid);
}

bool children_poll(struct job *job)
{
	int status;
	pid_t tid;
	while ((tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
		if (WIFSTOPPED(status) && is_exec_report(status)) {
			after_exec(job, tid);
		} else if (WIFSTOPPED(status)) {
			tracee_pass_on(tid, status, pending_for(job, tid));
		} else {
			exec_forget(job, tid);
			struct follower *follower = follower_with_pid(job, tid);
			if (follower) {
				recorder_end_process(job, follower->number,
						     WIFSIGNALED(status) ? PROCESS_KILLED : PROCESS_EXITED,
						     WIFSIGNALED(status) ? WTERMSIG(status)
									 : WEXITSTATUS(status));
				follower_drop(job, follower);
			}
			if (tid == job->launch.pid && !job->launch_has_ended) {
				job->launch_has_ended = true;
				job->launch_status = status;
				// Its children may keep the run going long after a crash.
				if (WIFSIGNALED(status))
					__atomic_store_n(&job->wants_dump, true, __ATOMIC_RELEASE);
			}
		}
	}
	return tid == 0;
}
