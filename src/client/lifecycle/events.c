#include "client/lifecycle/events.h"

#include "client/api/events.h"
#include "client/api/services.h"
#include "client/ext/drmgr/storage.h"
#include "client/ext/drreg/forget.h"
#include "client/ext/drwrap/functions.h"
#include "client/ext/drx/forget.h"
#include "client/host/core/descriptors.h"
#include "client/host/core/log.h"
#include "client/host/threads.h"
#include "client/instrument/callee.h"
#include "client/instrument/raw_tls.h"
#include "client/ir/ir.h"
#include "client/lifecycle/app.h"
#include "client/lifecycle/internal.h"
#include "client/probes/probes.h"

static dr_stats_t statistics;
static uint64 live_threads;

static void run_plain(const struct event *event)
{
	event_each(each, event)
		if (each->takes_user_data)
			((void (*)(void *))each->function)(each->user_data);
		else
			each->function();
}

static void run_for_thread(const struct event *event, struct host_thread *thread)
{
	api_of(calling_thread())->acting_for = thread;
	event_each(each, event)
		callback_call(each, void, (void *), thread);
	api_of(calling_thread())->acting_for = NULL;
}

static void thread_begins(struct host_thread *thread)
{
	uint64 live = __atomic_add_fetch(&live_threads, 1, __ATOMIC_RELAXED);
	uint64 *peak = &statistics.peak_num_threads;
	for (uint64 seen = 0; seen < live;)
		if (__atomic_compare_exchange_n(peak, &seen, live, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			break;
	thread->ordinal = __atomic_fetch_add(&statistics.num_threads_created, 1, __ATOMIC_RELAXED);
	dr_log(NULL, DR_LOG_THREADS, 1, "thread %d begins\n", thread->tid);
	contexts_prepare(thread);
	run_for_thread(&thread_init_event, thread);
	contexts_begin(thread);
}

static void thread_ends(struct host_thread *thread)
{
	if (host.stage == HOST_ENDING)
		static_check_end();
	run_for_thread(&thread_exit_event, thread);
	contexts_end(thread);
	dr_log(NULL, DR_LOG_THREADS, 1, "thread %d ends\n", thread->tid);
	log_thread_end(thread);
	ir_thread_end(thread);
	__atomic_sub_fetch(&live_threads, 1, __ATOMIC_RELAXED);
}

static void module_loaded(struct loaded_module *module)
{
	module_forget(module);
	dr_log(NULL, DR_LOG_VMAREAS, 1, "%s is loaded at %p\n", module->path, module->start);
	probes_module_loaded(module);
	if (!event_list(&module_load_event))
		return;
	module_data_t *data = module_described(module);
	event_each(each, &module_load_event)
		callback_call(each, void, (void *, const module_data_t *, bool), calling_thread(), data,
			      true);
	dr_free_module_data(data);
}

static void module_unloading(struct loaded_module *module)
{
	dr_log(NULL, DR_LOG_VMAREAS, 1, "%s is unloaded\n", module->path);
	probes_module_unloading(module);
	if (event_list(&module_unload_event)) {
		module_data_t *data = module_described(module);
		event_each(each, &module_unload_event)
			callback_call(each, void, (void *, const module_data_t *), calling_thread(), data);
		dr_free_module_data(data);
	}
	dr_module_set_should_instrument((module_handle_t)module->start, true);
	module_forget(module);
}

void events_after_fork(void)
{
	live_threads = 1;
	locks_after_fork();
	descriptors_after_fork();
	log_after_fork();
}

void events_forked(struct host_thread *thread)
{
	dr_log(NULL, DR_LOG_TOP, 1, "process %d is a fork of %d\n", dr_get_process_id(), dr_get_parent_id());
	run_for_thread(&fork_event, thread);
}

void events_attached(void)
{
	files_keep_streams();
	dr_log(NULL, DR_LOG_TOP, 1, "process %d runs %s\n", dr_get_process_id(), host.program_path);
	run_plain(&post_attach_event);
	static_check_begin();
}

void events_detaching(void)
{
	static_check_end();
	run_plain(&pre_detach_event);
}

void events_exit(void)
{
	static_check_end();
	run_plain(&exit_event);
	wrapped_forget_all();
	probes_exit();
	dr_log(NULL, DR_LOG_TOP, 1, "the clients have ended\n");
	drmgr_forget();
	callbacks_forget();
	drx_buffers_forget();
	drreg_forget();
	raw_tls_forget();
	counters_forget();
	callees_forget();
	client_threads_dismiss();
	module_forget_all();
	host.signature = (struct client_signature){ 0 };
	log_close();
	descriptors_release_streams();
	live_threads = 0;
	statistics = (dr_stats_t){ 0 };
}

static bool nudge(struct host_thread *thread, client_id_t client, uint64_t argument)
{
	bool is_taken = false;
	event_each(each, &nudge_event)
		if (each->key == client) {
			is_taken = true;
			((void (*)(void *, uint64))each->function)(thread, argument);
		}
	return is_taken;
}

bool events_want_exit(void)
{
	return event_list(&exit_event);
}

bool events_want_thread_end(void)
{
	return event_list(&thread_exit_event) || contexts_are_used();
}

bool dr_get_stats(dr_stats_t *drstats)
{
	if (!drstats || drstats->size != sizeof(*drstats))
		return false;
	*drstats = statistics;
	drstats->size = sizeof(*drstats);
	if (host.engine && host.engine->count)
		host.engine->count(drstats);
	return true;
}

const struct upcalls lifecycle_upcalls = {
	.thread_begin = thread_begins,
	.thread_end = thread_ends,
	.module_loaded = module_loaded,
	.module_unloading = module_unloading,
	.nudge = nudge,
	.locks_abandoned = locks_abandon,
	.action_coming = counters_stop_spreading,
	.process_ending = ending_by_signal,
	.is_app_call = app_is_routine,
};
