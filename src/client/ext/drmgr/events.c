#include "client/api/events.h"

#include "client/ext/drmgr/storage.h"
#include "client/host/core/host.h"

static int users;

bool drmgr_init(void)
{
	if (__atomic_fetch_add(&users, 1, __ATOMIC_ACQ_REL) == 0)
		callbacks_begin_ranked();
	return true;
}

void drmgr_forget(void)
{
	users = 0;
	callbacks_end_ranked();
	storage_forget();
}

void drmgr_exit(void)
{
	int left = __atomic_sub_fetch(&users, 1, __ATOMIC_ACQ_REL);
	if (left < 0)
		host_misuse("drmgr_exit: it was called more often than drmgr_init()");
	if (left == 0)
		drmgr_forget();
}

#define RANKED_EVENT(name, parameters, with_data)                                                       \
	bool drmgr_register_##name##_event(void(*func) parameters)                                      \
	{                                                                                               \
		return event_add_ranked(&name##_event, CALLBACK(func), NULL);                           \
	}                                                                                               \
	bool drmgr_register_##name##_event_user_data(void(*func) with_data, drmgr_priority_t *priority, \
						     void *user_data)                                   \
	{                                                                                               \
		return event_add_ranked(&name##_event, CALLBACK_WITH(func, user_data), priority);       \
	}                                                                                               \
	bool drmgr_unregister_##name##_event(void(*func) parameters)                                    \
	{                                                                                               \
		return event_remove(&name##_event, CALLBACK(func));                                     \
	}                                                                                               \
	bool drmgr_unregister_##name##_event_user_data(void(*func) with_data)                           \
	{                                                                                               \
		return event_remove(&name##_event, CALLBACK(func));                                     \
	}

#define RANKED_THREAD_EVENT(name, ...)                                                               \
	RANKED_EVENT(name, (__VA_ARGS__), (__VA_ARGS__, void *))                                     \
	bool drmgr_register_##name##_event_ex(void (*func)(__VA_ARGS__), drmgr_priority_t *priority) \
	{                                                                                            \
		return event_add_ranked(&name##_event, CALLBACK(func), priority);                    \
	}

RANKED_EVENT(exit, (void), (void *))
RANKED_EVENT(post_attach, (void), (void *))
RANKED_EVENT(pre_detach, (void), (void *))
RANKED_THREAD_EVENT(thread_init, void *)
RANKED_THREAD_EVENT(thread_exit, void *)
RANKED_THREAD_EVENT(module_load, void *, const module_data_t *, bool)
RANKED_THREAD_EVENT(module_unload, void *, const module_data_t *)
