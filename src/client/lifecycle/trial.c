// Clients give up for a mistyped option, which must not end a program that was already running.
#include <stdlib.h>

#include "client/boot/raw.h"
#include "client/host/core/thread.h"
#include "client/host/recovery.h"
#include "client/lifecycle/internal.h"
#include "client/lifecycle/program.h"

static struct {
	bool (*work)(struct error *err);
	struct error *err;
	const struct host_thread *thread;
	bool ok, has_given_up;
	int status;
} trial;

// A process that the client has forked may end as it likes.
static void give_up(int status)
{
	if (trial.thread != thread_current() || RAW(getpid) != host.pid)
		return;
	trial.has_given_up = true;
	trial.status = status;
	host_give_up_trying();
}

static void note_exit(int status, void *user)
{
	(void)user;
	host_spare_process(status);
}

void stylet_spare_process(int status)
{
	host_spare_process(status);
}

static void run(void *user)
{
	(void)user;
	trial.ok = trial.work(trial.err);
}

bool trial_run(bool (*work)(struct error *err), struct boot_rescue *rescue, struct error *err)
{
	// The thread's own may have run out.
	static _Alignas(16) uint64_t stack[256];
	trial.work = work;
	trial.err = err;
	trial.thread = thread_self();
	// This also sees the calls that err() and getopt's kin make.
	on_exit(note_exit, NULL);
	host.before_end = give_up;
	*rescue = (struct boot_rescue){ (uint64_t)host_recover, (uint64_t)&stack[COUNT(stack) - 1] };
	bool has_returned = host_try_minded(run, NULL);
	*rescue = (struct boot_rescue){ 0 };
	host.before_end = NULL;
	if (has_returned)
		return trial.ok;
	bool is_alone = host.settings.clients.count == 1;
	const char *who = is_alone ? "the client " : "one of the clients",
		   *path = is_alone ? host.settings.clients.items[0].path : "";
	if (!trial.has_given_up)
		return fail(err, "%s%s crashed as it started", who, path);
	return fail(err, "%s%s gave up with status %d; it may have said why on the process's standard error",
		    who, path, trial.status);
}
