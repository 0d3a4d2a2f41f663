#include "client/api/events.h"

#include <errno.h>

#include "client/api/internal.h"
#include "client/ext/drmgr/storage.h"
#include "client/host/engine.h"
#include "client/host/events.h"
#include "client/inject/inject.h"
#include "client/instrument/forget.h"
#include "client/ir/ir.h"
#include "client/probes/probes.h"
#include "process/procfs.h"

struct event exit_event, post_attach_event, pre_detach_event, thread_init_event, thread_exit_event,
	module_load_event, module_unload_event;
static struct event fork_event, nudge_event;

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

void events_thread_begin(struct host_thread *thread)
{
	uint64 live = __atomic_add_fetch(&live_threads, 1, __ATOMIC_RELAXED);
	uint64 *peak = &statistics.peak_num_threads;
	for (uint64 seen = 0; seen < live;)
		if (__atomic_compare_exchange_n(peak, &seen, live, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			break;
	api_of(thread)->ordinal = __atomic_fetch_add(&statistics.num_threads_created, 1, __ATOMIC_RELAXED);
	dr_log(NULL, DR_LOG_THREADS, 1, "thread %d begins\n", thread->tid);
	contexts_prepare(thread);
	run_for_thread(&thread_init_event, thread);
	contexts_begin(thread);
}

void events_thread_end(struct host_thread *thread)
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

void events_module_loaded(struct loaded_module *module)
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

void events_module_unloading(struct loaded_module *module)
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

// Shared state here is under host_lock(), or is mended in the child.
void events_before_fork(void)
{
}

void events_after_fork(bool is_child)
{
	if (!is_child)
		return;
	live_threads = 1;
	locks_after_fork();
	files_after_fork();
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
	probes_exit();
	dr_log(NULL, DR_LOG_TOP, 1, "the clients have ended\n");
	drmgr_forget();
	callbacks_forget();
	instrumentation_forget();
	client_threads_dismiss();
	module_forget_all();
	clients_forget();
	log_close();
	files_release_streams();
	live_threads = 0;
	statistics = (dr_stats_t){ 0 };
}

bool events_nudge(struct host_thread *thread, client_id_t client, uint64_t argument)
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

#define CORE_EVENT(name, event, parameters)                       \
	void dr_register_##name##_event(void(*func) parameters)   \
	{                                                         \
		event_add(&(event), CALLBACK(func), __func__);    \
	}                                                         \
	bool dr_unregister_##name##_event(void(*func) parameters) \
	{                                                         \
		return event_remove(&(event), CALLBACK(func));    \
	}

CORE_EVENT(exit, exit_event, (void))
CORE_EVENT(pre_detach, pre_detach_event, (void))
CORE_EVENT(thread_init, thread_init_event, (void *))
CORE_EVENT(thread_exit, thread_exit_event, (void *))
CORE_EVENT(fork_init, fork_event, (void *))
CORE_EVENT(module_load, module_load_event, (void *, const module_data_t *, bool))
CORE_EVENT(module_unload, module_unload_event, (void *, const module_data_t *))

bool dr_register_post_attach_event(void (*func)(void))
{
	event_add(&post_attach_event, CALLBACK(func), __func__);
	return true;
}

bool dr_unregister_post_attach_event(void (*func)(void))
{
	return event_remove(&post_attach_event, CALLBACK(func));
}

void dr_register_nudge_event(void (*func)(void *drcontext, uint64 argument), client_id_t id)
{
	if (!client_with_id(id))
		host_misuse("%s: no client has the id %u; use the one that dr_client_main() got", __func__,
			    id);
	event_add(&nudge_event, (struct callback){ .function = (generic_func_t)func, .key = id }, __func__);
	nudges_listen();
}

bool dr_unregister_nudge_event(void (*func)(void *drcontext, uint64 argument), client_id_t id)
{
	return event_remove(&nudge_event, (struct callback){ .function = (generic_func_t)func, .key = id });
}

bool dr_nudge_client(client_id_t id, uint64 argument)
{
	event_each(each, &nudge_event)
		if (each->key == id)
			return nudges_send_own(id, argument);
	return false;
}

dr_config_status_t dr_nudge_client_ex(process_id_t process_id, client_id_t client_id, uint64 argument,
				      uint timeout_ms)
{
	if (process_id == dr_get_process_id())
		return dr_nudge_client(client_id, argument) ? DR_SUCCESS : DR_FAILURE;
	if (process_id <= 0 || has_ended(process_id))
		return DR_NUDGE_PID_NOT_FOUND;
	struct host_facts facts;
	if (!host_describe(process_id, &facts))
		return DR_NUDGE_PID_NOT_INJECTED;
	struct error err = { 0 };
	if (host_nudge(process_id, client_id, argument, timeout_ms, &err))
		return DR_SUCCESS;
	return err.number == ETIMEDOUT ? DR_NUDGE_TIMEOUT : DR_FAILURE;
}

bool dr_is_detaching(void)
{
	return host.is_detaching;
}

void dr_set_process_exit_behavior(dr_exit_flags_t flags)
{
	require(!(flags & ~(DR_EXIT_MULTI_THREAD | DR_EXIT_SKIP_THREAD_EXIT)), "unknown flags");
	host.settings.options.multi_thread_exit = flags & DR_EXIT_MULTI_THREAD;
	host.settings.options.skip_thread_exit_at_exit = flags & DR_EXIT_SKIP_THREAD_EXIT;
}

void dr_request_synchronized_exit(void)
{
	host.settings.options.multi_thread_exit = false;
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
