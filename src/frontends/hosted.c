#include "frontends/hosted.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/scoped.h"
#include "frontends/supervise.h"
#include "process/mappings.h"

// The kernel keeps this much of the name that a program was run by.
enum { KEPT_NAME_BYTES = 15 };

char *process_name(pid_t pid)
{
	scoped_memory char *path = proc_link(live_thread(pid), "exe");
	struct process_status status;
	if (!path)
		return proc_status(pid, &status) ? text_copy(status.name) : NULL;
	strip_deleted(path);
	return text_copy(basename(path));
}

bool process_goes_by(pid_t pid, const char *name)
{
	name = basename(name);
	scoped_memory char *own = process_name(pid);
	struct process_status status;
	return (own && strcmp(own, name) == 0) ||
	       (strlen(name) < KEPT_NAME_BYTES && proc_status(pid, &status) &&
		strcmp(status.name, name) == 0);
}

static bool has_host(pid_t pid)
{
	struct host_facts facts;
	return host_describe(pid, &facts);
}

bool hosted_find(pid_t pid, pid_t *hosted_ret, struct error *err)
{
	*hosted_ret = pid;
	if (has_host(pid) || has_host(*hosted_ret = supervised_by(pid)))
		return true;
	if (kill(pid, 0) < 0)
		return fail_os(err, "cannot reach process %d", pid);
	fail(err, "process %d runs no client of Stylet's, or you may not trace it", *hosted_ret);
	err->number = ENOENT;
	return false;
}

bool nudge_process(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err)
{
	return hosted_find(pid, &pid, err) && host_nudge(pid, client, argument, timeout_ms, err);
}

bool nudge_named(const char *name, uint32_t client, uint64_t argument, unsigned timeout_ms, int *count_ret,
		 struct error *err)
{
	pid_list processes = { 0 };
	bool all_took_it = proc_processes(&processes) || fail_os(err, "cannot read /proc");
	*count_ret = 0;
	vector_each(pid, &processes) {
		struct error cause;
		if ((name && !process_goes_by(*pid, name)) || !has_host(*pid))
			continue;
		if (host_nudge(*pid, client, argument, timeout_ms, &cause)) {
			++*count_ret;
		} else if (has_host(*pid)) {
			*err = cause;
			all_took_it = false;
		}
	}
	vector_free(&processes);
	return all_took_it;
}
