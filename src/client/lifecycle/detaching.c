// Takes the clients out of a program that goes on: when another process asks, or the host is in its way.
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "client/patching/engine.h"

struct detaching {
	enum obstacle obstacle;
	struct error err;
	bool ok;
};

static void detach(void *user)
{
	struct detaching *detaching = user;
	if (!ending_claim()) {
		detaching->ok = fail(&detaching->err, "it is ending, or being detached already");
		return;
	}
	host.is_detaching = true;
	events_detaching();
	if ((detaching->ok = hold_let_go(&detaching->err))) {
		host_run_exit_events();
		host_leave_process();
	} else {
		host.is_detaching = false;
	}
	ending_release();
}

void detach_errand(struct boot_reply *reply)
{
	struct detaching detaching;
	host_await_release(reply);
	if (!host_run_as_ours(detach, &detaching))
		detaching.ok = fail(&detaching.err, "there is too little memory");
	host_reply(reply, detaching.ok, &detaching.err);
}

static void detach_with_warning(void *user)
{
	struct detaching *detaching = user;
	static const char *const deeds[] = {
		[OBSTACLE_GS] = "sets the %gs register, which Stylet needs",
		[OBSTACLE_SHADOW_STACK] = "wants a shadow stack, which Stylet cannot work with",
		[OBSTACLE_THREAD] =
			("starts a thread that Stylet cannot take on, for lack of memory, because of its "
			 "seccomp filter, or as it is one too many for vm.max_map_count or -thread_private"),
	};
	host_tell(SEVERITY_WARNING, "%s %s, and so runs natively from here", host.program_name,
		  deeds[detaching->obstacle]);
	detach(detaching);
	if (!detaching->ok)
		host_tell(SEVERITY_ERROR, "cannot detach, so %s: %s",
			  detaching->obstacle == OBSTACLE_THREAD && host.engine == &patch_engine
				  ? "it and its creator run unprobed"
				  : "the call fails",
			  detaching->err.message);
}

bool detach_for(enum obstacle obstacle)
{
	struct detaching detaching;
	detaching.obstacle = obstacle;
	if (thread_self()->is_sharer)
		return false;
	thread_call_freely(detach_with_warning, &detaching);
	thread_self()->has_joined = !detaching.ok;
	return detaching.ok;
}
