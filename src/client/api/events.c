#include "client/api/events.h"

#include <errno.h>

#include "client/api/services.h"
#include "client/host/nudges.h"
#include "client/inject/inject.h"
#include "process/procfs.h"

struct event exit_event, post_attach_event, pre_detach_event, thread_init_event, thread_exit_event,
	module_load_event, module_unload_event, fork_event, nudge_event;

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
