// Answers what agents ask. Nothing that a process says is taken on trust, and it can harm only itself.
#include <fcntl.h>
#include <string.h>

#include "base/futex.h"
#include "base/scoped.h"
#include "control/inject/removal.h"
#include "control/job.h"
#include "process/access.h"
#include "process/mappings.h"
#include "protocol/thread.h"
#include "script/host/frame_names.h"

struct visit {
	struct job *job;
	struct follower *follower;
	struct link link;
	struct letter letter;
};

static struct destination destination_of(struct visit *visit)
{
	return (struct destination){ .link = &visit->link,
				     .subjects = &visit->job->subjects,
				     .memory = &visit->job->memory,
				     .program = visit->follower->program,
				     .script = visit->follower->script };
}

// Its files in /proc belong to its user, or to root while it is not dumpable.
static bool may_be_foreign(pid_t pid)
{
	struct process_status status;
	return geteuid() == 0 && (!proc_status(pid, &status) || status.effective_uid != 0);
}

static struct module_file *open_mapped_file(struct visit *visit, struct error *err)
{
	struct catalog *catalog = &visit->job->selection.catalog;
	const char *path = *visit->letter.data ? visit->letter.data : NULL;
	strip_deleted(visit->letter.data);
	// A process that is not dumpable hides its descriptors from all but root.
	scoped_fd descriptors = proc_open(visit->link.pid, "fd", O_RDONLY);
	if (descriptors < 0)
		return catalog_open(catalog, visit->letter.data, path, err);
	// Once the main thread has ended, only the others have descriptors.
	int fd = (int)visit->letter.request.arguments[2];
	scoped_memory char *location = text_format("/proc/%d/fd/%d", visit->link.pid, fd);
	if (access(location, F_OK) < 0) {
		free(location);
		location = text_format("/proc/%d/fd/%d",
				       find_thread(visit->link.pid, visit->letter.request.tid), fd);
	}
	return catalog_open(catalog, location, path, err);
}

static int64_t serve_mapped(struct visit *visit)
{
	const uint64_t *argument = visit->letter.request.arguments;
	struct job *job = visit->job;
	struct error err;
	uint64_t bias;
	struct module_file *file = open_mapped_file(visit, &err);
	// Programs map other code than libraries too.
	if (file ? !mapping_completes_code(file, argument[0], argument[1], argument[3], &bias)
		 : err.number == 0)
		return 0;
	struct destination to = destination_of(visit);
	to.must_compare = may_be_foreign(visit->link.pid);
	if (file &&
	    place_subject(&to, subject_for(&job->subjects, file, ROLE_LIBRARY, to.program), bias, &err))
		return 0;
	if (!has_ended(visit->link.pid))
		notice(job->options->warn, "warning: in process %d: %s", visit->link.pid, err.message);
	return -1;
}

static int64_t serve_resolved(struct visit *visit)
{
	const uint64_t *argument = visit->letter.request.arguments;
	const struct subject *subject = subject_of_tag(&visit->job->subjects, argument[0]);
	struct choice choice = { .tag = argument[0],
				 .bias = argument[1],
				 .address = argument[3],
				 .resolver = subject ? resolver_of(subject, argument[2]) : NULL,
				 .has_other_threads = argument[4] > 1 };
	if (!choice.resolver)
		return -1;
	if (choice.has_other_threads)
		choice.asker = find_thread(visit->link.pid, visit->letter.request.tid);
	struct destination to = destination_of(visit);
	struct error err;
	if (!place_choice(&to, &choice, &err) && !has_ended(visit->link.pid))
		notice(visit->job->options->warn, "warning: skipped the IFUNC %s in process %d: %s",
		       choice.resolver->resolves.items[0].name, visit->link.pid, err.message);
	return 0;
}

// The asker may be a vfork child, which shares the follower's memory but is a process of its own.
static pid_t asking_thread(const struct visit *visit)
{
	const struct agent_request *request = &visit->letter.request;
	struct process_status status;
	pid_t pid = visit->link.pid;
	if (visit->follower->is_in_namespace ? !proc_status(pid, &status) || status.inner_pid != request->pid
					     : pid != request->pid)
		pid = find_process(visit->job, visit->follower, request->pid);
	return pid ? find_thread(pid, request->tid) : 0;
}

static struct seccomp_filters *read_filters(const struct link *link)
{
	uint32_t used;
	uint64_t address = link->agent + agent_image.filters;
	if (!memory_read(link->memory, address, &used, sizeof(used)) || used == 0 ||
	    used > FILTER_INSTRUCTION_LIMIT)
		return NULL;
	struct seccomp_filters *filters = allocate(1, sizeof(*filters));
	memory_read(link->memory, address, filters, (1 + used) * sizeof(uint64_t));
	filters->used = used;
	return filters;
}

static int64_t serve_exec(struct visit *visit)
{
	const char *path = visit->letter.data;
	int directory = (int)visit->letter.request.arguments[0];
	pid_t tid = asking_thread(visit);
	if (!tid)
		return -1;
	scoped_memory char *location =
		*path == '/' ? text_format("/proc/%d/root%s", tid, path)
		: directory == AT_FDCWD
			? text_format("/proc/%d/cwd/%s", tid, path)
			: text_format("/proc/%d/fd/%d%s%s", tid, directory, *path ? "/" : "", path);
	const char *name = *path ? path : "a program";
	visit->follower->exec_tid = tid;
	if (visit->letter.request.arguments[1])
		exec_watch(visit->job, tid, location, name, read_filters(&visit->link),
			   visit->follower->program);
	else
		exec_unfollowed(visit->job, tid, name,
				"its seccomp filter forbids the system calls that the agent starts with");
	return 0;
}

// The thread is let go at its next stop.
static int64_t serve_exec_failed(struct visit *visit)
{
	pid_t tid = asking_thread(visit);
	exec_forget(visit->job, tid);
	if (tid)
		tracee_interrupt(tid);
	return 0;
}

static void serve_give_way(struct visit *visit)
{
	const struct agent_request *request = &visit->letter.request;
	struct abandoned_hook hook = { asking_thread(visit), request->arguments[0], request->arguments[1] };
	struct error err;
	pid_t pid = visit->link.pid;
	bool wants_gs = request->arguments[2] == OBSTACLE_GS;
	perf_events_stop(&visit->follower->events);
	if (remove_probes(&visit->follower->link, &hook, &err)) {
		notice(visit->job->options->warn, "warning: process %d runs unprobed from here on: it %s",
		       pid,
		       wants_gs ? "uses the %gs register, which Stylet needs"
				: "wants " SHADOW_STACK_TROUBLE);
		follower_drop(visit->job, visit->follower);
		return;
	}
	notice(visit->job->options->warn,
	       "warning: process %d is refused %s, as the probes cannot be taken out: %s", pid,
	       wants_gs ? "the %gs register" : "a shadow stack", err.message);
	link_answer(&visit->link, -1);
}

static void serve_follower(struct visit *visit)
{
	bool is_active = job_is_active(visit->job);
	int64_t answer = -1;
	switch (visit->letter.request.kind) {
	case REQUEST_MAPPED:
		answer = is_active ? serve_mapped(visit) : -1;
		break;
	case REQUEST_RESOLVED:
		answer = is_active ? serve_resolved(visit) : 0;
		break;
	case REQUEST_EXEC:
		answer = is_active ? serve_exec(visit) : 0;
		break;
	case REQUEST_EXEC_FAILED:
		answer = serve_exec_failed(visit);
		break;
	case REQUEST_NAME:
		answer = frame_names_publish(visit->job->subjects.frame_names,
					     visit->letter.request.arguments[0],
					     visit->letter.request.arguments[1]);
		break;
	case REQUEST_GIVE_WAY:
		serve_give_way(visit);
		return;
	default:
		answer = triggers_serve(visit->job, visit->follower, &visit->letter.request);
		break;
	}
	link_answer(&visit->link, answer);
}

static const struct follower *parent_numbered(const struct job *job, uint32_t number)
{
	vector_each(parent, &job->departed)
		if (parent->number == number)
			return parent;
	return follower_numbered(job, number);
}

static bool welcome(struct job *job, const struct follower *parent, pid_t inner_pid, struct link link)
{
	struct letter letter;
	link.pid = find_process(job, parent, inner_pid);
	link.agent = parent->link.agent;
	scoped_fd memory = link.memory = proc_open(link.pid, "mem", O_RDWR);
	if (!link.pid || (memory < 0 && geteuid() == 0) ||
	    (memory >= 0 && !(link_open_letter(&link, &letter) && letter.request.kind == REQUEST_FORKED)))
		return false;
	struct follower child = {
		.number = ++job->last_process_number,
		.link = { .pid = link.pid, .memory = fd_take(&memory), .agent = link.agent },
		.script = parent->script,
		.program = parent->program
	};
	struct follower *former = follower_with_pid(job, link.pid);
	if (former)
		follower_drop(job, former);
	triggers_start_in_child(job, follower_add(job, child));
	link_answer(&link, child.number);
	return true;
}

static void refuse(struct mailbox *box)
{
	box->letter.answer = -1;
	futex_set(&box->state, MAILBOX_ANSWERED);
}

static void serve(struct job *job, struct mailbox *box, uint32_t index)
{
	uint32_t owner = __atomic_load_n(&box->owner, __ATOMIC_ACQUIRE);
	pid_t newborn = __atomic_load_n(&box->newborn, __ATOMIC_ACQUIRE);
	if (newborn) {
		const struct follower *parent = parent_numbered(job, owner);
		if (!parent ||
		    !welcome(job, parent, newborn, (struct link){ .box = box, .box_index = index }))
			refuse(box);
		return;
	}
	struct visit visit = { .job = job, .follower = follower_numbered(job, owner) };
	if (visit.follower) {
		visit.link = visit.follower->link;
		visit.link.box = box;
		visit.link.box_index = index;
	}
	if (visit.follower && link_open_letter(&visit.link, &visit.letter))
		serve_follower(&visit);
	else
		refuse(box);
}

void requests_serve(struct job *job)
{
	struct mailbox *boxes = run_mailboxes(&job->memory);
	for (uint32_t i = 0; i < MAILBOX_COUNT; i++) {
		uint32_t asking = MAILBOX_ASKING;
		if (__atomic_compare_exchange_n(&boxes[i].state, &asking, MAILBOX_SERVING, false,
						__ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
			serve(job, &boxes[i], i);
	}
}
