#include "frontends/hosted.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/scoped.h"
#include "frontends/supervise.h"
#include "process/procfs.h"

// The kernel keeps this much of the name that a program was run by.
enum { KEPT_NAME_BYTES = 15 };

static bool describe(pid_t pid, struct hosted *hosted)
{
	*hosted = (struct hosted){ .pid = pid };
	if (!host_describe(pid, &hosted->facts))
		return false;
	scoped_memory char *path = proc_link(live_thread(pid), "exe");
	if (path) {
		strip_deleted(path);
		snprintf(hosted->name, sizeof(hosted->name), "%s", basename(path));
	}
	return true;
}

bool hosted_find(pid_t pid, struct hosted *hosted_ret, struct error *err)
{
	if (describe(pid, hosted_ret))
		return true;
	pid_t program = supervised_by(pid);
	if (program != pid && describe(program, hosted_ret))
		return true;
	if (kill(pid, 0) < 0)
		return fail_os(err, "cannot reach process %d", pid);
	fail(err, "process %d runs no client of Stylet's, or you may not trace it", program);
	err->number = ENOENT;
	return false;
}

static bool goes_by(const struct hosted *hosted, const char *name)
{
	struct process_status status;
	return strcmp(hosted->name, name) == 0 ||
	       (strlen(name) < KEPT_NAME_BYTES && proc_status(hosted->pid, &status) &&
		strcmp(status.name, name) == 0);
}

void hosted_named(const char *name, hosted_list *list)
{
	pid_list processes = { 0 };
	proc_processes(&processes);
	vector_each(pid, &processes) {
		struct hosted hosted;
		if (describe(*pid, &hosted) && (!name || goes_by(&hosted, basename(name))))
			vector_push(list, hosted);
	}
	vector_free(&processes);
}

bool nudge_process(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err)
{
	struct hosted hosted;
	return hosted_find(pid, &hosted, err) && host_nudge(hosted.pid, client, argument, timeout_ms, err);
}

bool nudge_named(const char *name, uint32_t client, uint64_t argument, unsigned timeout_ms, int *count_ret,
		 struct error *err)
{
	hosted_list list = { 0 };
	hosted_named(name, &list);
	bool all_took_it = true;
	*count_ret = 0;
	vector_each(hosted, &list) {
		struct error cause;
		if (host_nudge(hosted->pid, client, argument, timeout_ms, &cause)) {
			++*count_ret;
		} else if (!has_ended(live_thread(hosted->pid))) {
			*err = cause;
			all_took_it = false;
		}
	}
	vector_free(&list);
	return all_took_it;
}
