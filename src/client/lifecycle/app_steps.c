// Sets a host up, starts it, stops it and cleans it up, on the program's own thread.
#include <signal.h>

#include "client/boot/raw.h"
#include "client/host/core/context.h"
#include "client/host/core/machine.h"
#include "client/host/fault_signals.h"
#include "client/host/libc.h"
#include "client/host/threads.h"
#include "client/lifecycle/app.h"
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "client/patching/engine.h"
#include "dr_tools.h"

static uint64_t routines[APP_ROUTINES];
static bool is_for_good;

bool app_is_routine(uint64_t address)
{
	for (int i = 0; i < APP_ROUTINES; i++)
		if (routines[i] == address)
			return address;
	// Its caller may have been taken in while it waited for its turn.
	return address == (uint64_t)app_calls.carry_out;
}

static bool is_set_up(void)
{
	return host.stage != HOST_ABSENT;
}

static bool start(struct error *err)
{
	thread_begin(thread_self());
	modules_survey();
	modules_announce();
	if (!hold_take(err))
		return false;
	events_attached();
	return true;
}

static void clean_up(void)
{
	host.is_detaching = true;
	events_detaching();
	host_run_exit_events();
	host_forget_clients();
}

struct progress {
	struct app_request *request;
	bool ok;
};

static void take_steps(void *user)
{
	struct progress *progress = user;
	struct app_request *request = progress->request;
	struct error *err = &request->err;
	bool ok = true;
	if ((request->steps & APP_SET_UP) && host.stage == HOST_SETTING_UP && !(ok = host_set_up(err)))
		host_forget_clients();
	if (ok && (request->steps & APP_START) && host.stage == HOST_READY)
		ok = start(err);
	is_for_good |= ok && (request->steps & APP_FOR_GOOD);
	if (ok && (request->steps & (APP_STOP | APP_CLEAN_UP)) && host.stage == HOST_RUNNING && !is_for_good)
		ok = hold_let_go(err);
	dr_get_stats(request->stats);
	if (ok && (request->steps & APP_CLEAN_UP) && host.stage == HOST_READY)
		clean_up();
	progress->ok = ok;
}

// A private host's C library needs thread data before the thread has a block.
static bool prepare(struct app_request *request)
{
	uint64_t program_fs = read_fs(), borrowed = libc_thread_create((pid_t)RAW(gettid, 0));
	if (borrowed)
		write_fs(borrowed);
	bool ok = hold_check_gs(read_gs(), &request->err);
	if (ok)
		write_gs(host.idle_gs);
	ok = ok && (is_set_up() || host_prepare(request->settings_text, &request->err));
	struct host_thread *thread = NULL;
	if (ok) {
		fault_signals_keep(0);
		host_lock();
		host.pid = getpid();
		thread = threads_find(gettid());
		thread = thread ? thread : threads_add(gettid(), false);
		host_unlock();
		ok = thread || fail(&request->err, "there is too little memory");
	}
	write_fs(program_fs);
	if (thread && !thread->private_fs)
		thread->private_fs = borrowed;
	else
		libc_thread_destroy(borrowed);
	if (thread)
		thread_join(thread);
	return ok;
}

static void enter_engine(struct hook *hook, void *user)
{
	dr_mcontext_t context;
	(void)user;
	context_from_hook(&context, hook);
	context.pc = (app_pc)host.agent->real_return(*hook->return_slot);
	host.engine->enter(&context);
}

static bool carry_out(struct app_request *request)
{
	const uint64_t blocked = ASYNCHRONOUS_SIGNALS;
	uint64_t mask = 0;
	struct progress progress = { request, true };
	host.has_run = true;
	if (request->steps && (is_set_up() || (request->steps & APP_SET_UP))) {
		RAW(rt_sigprocmask, SIG_BLOCK, &blocked, &mask, sizeof(mask));
		bool has_joined = (host.stage == HOST_RUNNING && thread_current()) || prepare(request);
		if ((progress.ok = has_joined))
			host_run_inside(take_steps, &progress);
		if (has_joined && host.stage != HOST_RUNNING) {
			thread_leave();
			host.agent->give_back();
			fault_signals_let_go();
		}
		if (has_joined && host.stage == HOST_ABSENT)
			thread_forget_self();
		mask = ~mask & blocked;
		RAW(rt_sigprocmask, SIG_UNBLOCK, &mask, 0, sizeof(mask));
	}
	request->is_running = host.stage == HOST_RUNNING && thread_current();
	if (request->is_running && !thread_self()->open_depth && host.engine != &patch_engine)
		host.agent->run_inside(enter_engine, NULL);
	return progress.ok;
}

const struct app_calls app_calls = { carry_out, is_set_up, routines };
