#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "client/inject/beacon.h"
#include "client/inject/inject.h"
#include "process/mappings.h"

bool host_describe(pid_t pid, struct host_facts *facts_ret)
{
	static const char start[] = "/memfd:" BEACON_NAME;
	scoped_mappings mappings = { 0 };
	struct error ignored;
	proc_mappings(live_thread(pid), &mappings, &ignored);
	vector_each(mapping, &mappings) {
		if (strncmp(mapping->path, start, strlen(start)) != 0)
			continue;
		const char *engine = mapping->path + strlen(start), *clients = strchrnul(engine, ' ');
		snprintf(facts_ret->engine, sizeof(facts_ret->engine), "%.*s", (int)(clients - engine),
			 engine);
		snprintf(facts_ret->clients, sizeof(facts_ret->clients), "%s", clients + (*clients != 0));
		return true;
	}
	return false;
}

static char *thread_name(pid_t pid, pid_t tid)
{
	scoped_memory char *file = text_format("task/%d/comm", tid);
	return proc_read(pid, file, NULL);
}

static pid_t find_listener(pid_t pid)
{
	pid_list threads = { 0 };
	pid_t found = 0;
	proc_threads(pid, &threads);
	vector_each(tid, &threads) {
		scoped_memory char *name = *tid == pid || found ? NULL : thread_name(pid, *tid);
		if (name && strncmp(name, LISTENER_NAME, strlen(LISTENER_NAME)) == 0)
			found = *tid;
	}
	vector_free(&threads);
	return found;
}

static bool is_acknowledged(const char *name, unsigned token, char verdict)
{
	scoped_memory char *expected = text_format(ACKNOWLEDGEMENT "\n", token, verdict);
	return strcmp(name, expected) == 0;
}

static bool fail_as_late(struct error *err, pid_t pid)
{
	fail(err, "process %d has not finished with the nudge in time; is it stopped?", pid);
	err->number = ETIMEDOUT;
	return false;
}

enum { POLL_NS = 200000, MOST_LISTINGS = 10 };

static bool is_stopped(pid_t tid)
{
	struct process_status status;
	return proc_status(tid, &status) && (status.state == 'T' || status.state == 't');
}

static bool await_acknowledgement(pid_t pid, pid_t listener, unsigned token, uint32_t client,
				  int64_t deadline, struct error *err)
{
	int64_t last_ran = monotonic_ns();
	for (int64_t nap = POLL_NS; monotonic_ns() < deadline; nap += nap < 20 * NS_PER_MS ? nap / 8 : 0) {
		scoped_memory char *name = thread_name(pid, listener);
		// A nudge may well end the process.
		if (!name || is_acknowledged(name, token, NUDGE_TAKEN))
			return true;
		if (is_acknowledged(name, token, NUDGE_UNWANTED))
			return fail(err, "process %d has no client with id %#x that takes nudges", pid,
				    client);
		if (deadline != INT64_MAX || !is_stopped(listener))
			last_ran = monotonic_ns();
		else if (monotonic_ns() - last_ran > NS_PER_SECOND)
			return fail(err, "process %d is stopped; it will take the nudge when it is continued",
				    pid);
		sleep_ns(nap);
	}
	return fail_as_late(err, pid);
}

bool host_nudge(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err)
{
	int64_t deadline = timeout_ms ? monotonic_ns() + timeout_ms * NS_PER_MS : INT64_MAX;
	struct host_facts facts;
	if (pid <= 0 || kill(pid, 0) < 0) {
		errno = pid <= 0 ? ESRCH : errno;
		return fail_os(err, "cannot nudge process %d", pid);
	}
	if (!host_describe(pid, &facts))
		return fail(err, "process %d runs no client; `stylet ps` lists those that do", pid);
	// A listing stops short when a thread ends during it.
	pid_t listener = 0;
	for (int i = 0; i < MOST_LISTINGS && !listener; i++)
		listener = find_listener(pid);
	if (!listener)
		return fail(err, "no client in process %d takes nudges; see dr_register_nudge_event()", pid);

	// One sender at a time, so that no acknowledgement is overwritten unread. Others' processes can hold
	// the lock too, so it is not waited for long.
	scoped_fd turn = proc_open(pid, "comm", O_RDONLY);
	int64_t patience = monotonic_ns() + 5 * NS_PER_SECOND;
	while (flock(turn, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && monotonic_ns() < patience) {
		if (monotonic_ns() > deadline)
			return fail_as_late(err, pid);
		sleep_ns(POLL_NS);
	}
	unsigned token = (unsigned)(monotonic_ns() / 1000 % NUDGE_TOKENS);
	struct nudge info = { .signal = NUDGE_SIGNAL,
			      .code = SI_QUEUE,
			      .argument = argument,
			      .client = client,
			      .token = token };
	if (syscall(SYS_rt_tgsigqueueinfo, pid, listener, NUDGE_SIGNAL, &info) < 0)
		return fail_os(err, "cannot nudge process %d", pid);
	return await_acknowledgement(pid, listener, token, client, deadline, err);
}
