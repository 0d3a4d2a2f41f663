// Calls a probe's callbacks and does what they ask. This file uses general registers only.
#include <signal.h>

#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/host/exits.h"
#include "client/probes/probe.h"

enum {
	// The bits that all requests share.
	REQUEST_MARK = DR_PROBE_RETURN_LOG_EVENT & DR_PROBE_RETURN_KILL_THREAD,
	LOG_BIT = DR_PROBE_RETURN_LOG_EVENT & ~REQUEST_MARK,
	KILLED_STATUS = 1,
};

_Static_assert(REQUEST_MARK == QUICK_REQUEST << 16, "callbacks serve as quick halves");

typedef uint32_t callback(dr_mcontext_t *context, void *pouch);

struct event {
	const struct placement *placement;
	const char *action;
};

static void write_event(void *user)
{
	const struct event *event = user;
	log_event(event->placement->probe, event->placement->address, event->action);
}

static void end_thread(void *unused)
{
	(void)unused;
	host_exit_thread(0);
}

static void end_process(void *unused)
{
	(void)unused;
	host_exit_process(KILLED_STATUS);
}

// NULL for what is no request, such as whatever a callback without a result has left behind.
static const char *name_of(uint32_t request)
{
	switch (request) {
	case REQUEST_MARK:
	case STYLET_PROBE_RETURN_IGNORE_CALL:
		return "none";
	case DR_PROBE_RETURN_KILL_THREAD:
		return "kill-thread";
	case DR_PROBE_RETURN_KILL_PROCESS:
		return "kill-process";
	case DR_PROBE_RETURN_CHANGE_CONTROL_FLOW:
		return "change-control-flow";
	default:
		return request - DR_PROBE_RETURN_RAISE_EXCEPTION < NSIG ? "raise-exception" : NULL;
	}
}

static __attribute__((noinline)) enum outcome obey(struct action *action, uint32_t result)
{
	const struct placement *placement = (const struct placement *)action;
	uint32_t request = result & ~LOG_BIT;
	struct event event = { placement, name_of(request) };
	if (!event.action)
		return OUTCOME_GO_ON;
	if (result & LOG_BIT)
		thread_call_freely(write_event, &event);
	switch (request) {
	case REQUEST_MARK:
		return OUTCOME_GO_ON;
	case STYLET_PROBE_RETURN_IGNORE_CALL:
		return OUTCOME_SKIP_AFTER;
	case DR_PROBE_RETURN_CHANGE_CONTROL_FLOW:
		return OUTCOME_REDIRECT;
	case DR_PROBE_RETURN_KILL_THREAD:
		thread_call_freely(end_thread, NULL);
		break;
	case DR_PROBE_RETURN_KILL_PROCESS:
		thread_call_freely(end_process, NULL);
		break;
	default:
		sites_raise((int)(request - DR_PROBE_RETURN_RAISE_EXCEPTION) ?: SIGSEGV);
	}
	return OUTCOME_SKIP_AFTER;
}

static inline enum outcome call(struct placement *placement, enum callback_role role, dr_mcontext_t *context,
				void *pouch)
{
	uint32_t result = ((callback *)placement->probe->callbacks[role])(context, pouch);
	return __builtin_expect(result >> 16 == REQUEST_MARK >> 16, 0) ? obey(&placement->action, result)
								       : OUTCOME_GO_ON;
}

static inline bool may_run(struct probe *probe)
{
	enum probe_phase phase = __atomic_load_n(&probe->phase, __ATOMIC_RELAXED);
	if (__builtin_expect(phase == PHASE_NOT_RUN, 0))
		__atomic_compare_exchange_n(&probe->phase, &phase, PHASE_RUN, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
	return phase != PHASE_FAULTED;
}

static enum outcome before(struct action *action, dr_mcontext_t *context, void *pouch)
{
	struct placement *placement = (struct placement *)action;
	return may_run(placement->probe) ? call(placement, ON_HIT, context, pouch) : OUTCOME_SKIP_AFTER;
}

static enum outcome before_quietly(struct action *action, dr_mcontext_t *context, void *pouch)
{
	(void)context;
	(void)pouch;
	return may_run(((const struct placement *)action)->probe) ? OUTCOME_GO_ON : OUTCOME_SKIP_AFTER;
}

static inline bool is_live(const struct placement *placement)
{
	return !__atomic_load_n(&placement->action.is_removed, __ATOMIC_RELAXED) && may_run(placement->probe);
}

static enum outcome after(struct action *action, dr_mcontext_t *context, void *pouch)
{
	struct placement *placement = (struct placement *)action;
	bool redirects = is_live(placement) && call(placement, ON_RETURN, context, pouch) == OUTCOME_REDIRECT;
	return redirects ? OUTCOME_REDIRECT : OUTCOME_GO_ON;
}

static void abandoned(struct action *action, void *pouch)
{
	const struct placement *placement = (const struct placement *)action;
	if (is_live(placement))
		((void (*)(void *))placement->probe->callbacks[ON_ABANDON])(pouch);
}

static uint32_t do_nothing(dr_mcontext_t *context, void *pouch, struct action *action)
{
	(void)context, (void)pouch, (void)action;
	return 0;
}

// It may have other sites.
static void disable(void *user)
{
	const struct event *event = user;
	struct error ignored;
	host_lock();
	probe_remove(event->placement->probe);
	sites_commit(&ignored);
	host_unlock();
	write_event(user);
}

static void faulted(struct action *action)
{
	struct event event = { (const struct placement *)action, "disabled-by-fault" };
	if (__atomic_exchange_n(&event.placement->probe->phase, PHASE_FAULTED, __ATOMIC_RELAXED) !=
	    PHASE_FAULTED)
		thread_call_freely(disable, &event);
}

struct action probe_action(const struct probe *probe)
{
	return (struct action){
		.before = probe->callbacks[ON_HIT] ? before : before_quietly,
		.after = probe->callbacks[ON_RETURN] ? after : NULL,
		.abandoned = probe->callbacks[ON_ABANDON] ? abandoned : NULL,
		.faulted = faulted,
		.quick_before = (quick_half *)probe->callbacks[ON_HIT] ?: do_nothing,
		.quick_after = (quick_half *)probe->callbacks[ON_RETURN],
		.obey = obey,
		.pouch_bytes = probe->pouch_bytes,
		.needs = probe->needs,
	};
}
