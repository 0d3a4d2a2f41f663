// drmgr lets several parts of a tool share events and thread storage. The registrations of dr_events.h may be
// used beside it: drmgr's callbacks run where one that was registered at drmgr_init() would.
#pragma once

#include "dr_api.h"

// These nest. The last exit removes all that was registered.
DR_API bool drmgr_init(void);
DR_API void drmgr_exit(void);

// Callbacks run by rising priority, and then in the order of registration; NULL means 0. A registration fails
// if its name is taken, or if `before` or `after` names a callback that is absent or that the numbers put on
// the other side.
typedef struct _drmgr_priority_t {
	size_t struct_size;
	const char *name;
	const char *before, *after; // or NULL
	int priority;
} drmgr_priority_t;

// Events, as in dr_events.h

DR_API bool drmgr_register_exit_event(void (*func)(void));
DR_API bool drmgr_register_exit_event_user_data(void (*func)(void *user_data), drmgr_priority_t *priority,
						void *user_data);
DR_API bool drmgr_unregister_exit_event(void (*func)(void));
DR_API bool drmgr_unregister_exit_event_user_data(void (*func)(void *user_data));

DR_API bool drmgr_register_post_attach_event(void (*func)(void));
DR_API bool drmgr_register_post_attach_event_user_data(void (*func)(void *user_data),
						       drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_post_attach_event(void (*func)(void));
DR_API bool drmgr_unregister_post_attach_event_user_data(void (*func)(void *user_data));

DR_API bool drmgr_register_pre_detach_event(void (*func)(void));
DR_API bool drmgr_register_pre_detach_event_user_data(void (*func)(void *user_data),
						      drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_pre_detach_event(void (*func)(void));
DR_API bool drmgr_unregister_pre_detach_event_user_data(void (*func)(void *user_data));

DR_API bool drmgr_register_thread_init_event(void (*func)(void *drcontext));
DR_API bool drmgr_register_thread_init_event_ex(void (*func)(void *drcontext), drmgr_priority_t *priority);
DR_API bool drmgr_register_thread_init_event_user_data(void (*func)(void *drcontext, void *user_data),
						       drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_thread_init_event(void (*func)(void *drcontext));
DR_API bool drmgr_unregister_thread_init_event_user_data(void (*func)(void *drcontext, void *user_data));

DR_API bool drmgr_register_thread_exit_event(void (*func)(void *drcontext));
DR_API bool drmgr_register_thread_exit_event_ex(void (*func)(void *drcontext), drmgr_priority_t *priority);
DR_API bool drmgr_register_thread_exit_event_user_data(void (*func)(void *drcontext, void *user_data),
						       drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_thread_exit_event(void (*func)(void *drcontext));
DR_API bool drmgr_unregister_thread_exit_event_user_data(void (*func)(void *drcontext, void *user_data));

DR_API bool drmgr_register_module_load_event(void (*func)(void *drcontext, const module_data_t *info,
							  bool loaded));
DR_API bool drmgr_register_module_load_event_ex(void (*func)(void *drcontext, const module_data_t *info,
							     bool loaded),
						drmgr_priority_t *priority);
DR_API bool drmgr_register_module_load_event_user_data(void (*func)(void *drcontext,
								    const module_data_t *info, bool loaded,
								    void *user_data),
						       drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_module_load_event(void (*func)(void *drcontext, const module_data_t *info,
							    bool loaded));
DR_API bool drmgr_unregister_module_load_event_user_data(void (*func)(void *drcontext,
								      const module_data_t *info, bool loaded,
								      void *user_data));

DR_API bool drmgr_register_module_unload_event(void (*func)(void *drcontext, const module_data_t *info));
DR_API bool drmgr_register_module_unload_event_ex(void (*func)(void *drcontext, const module_data_t *info),
						  drmgr_priority_t *priority);
DR_API bool drmgr_register_module_unload_event_user_data(void (*func)(void *drcontext,
								      const module_data_t *info,
								      void *user_data),
							 drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_module_unload_event(void (*func)(void *drcontext, const module_data_t *info));
DR_API bool drmgr_unregister_module_unload_event_user_data(void (*func)(void *drcontext,
									const module_data_t *info,
									void *user_data));

// Thread storage: 64 pointers, each NULL at first. Registering gives an index, or -1.

DR_API int drmgr_register_tls_field(void);
DR_API bool drmgr_unregister_tls_field(int idx);
DR_API void *drmgr_get_tls_field(void *drcontext, int idx);
DR_API bool drmgr_set_tls_field(void *drcontext, int idx, void *value);

// Context storage: 64 more, in a stack of contexts for each thread. `cb_init_func` runs when a thread begins
// and at a push, with `new_depth` if that depth is new; `cb_exit_func` at a pop, and with `thread_exit` for
// each depth when the thread ends.

DR_API int drmgr_register_cls_field(void (*cb_init_func)(void *drcontext, bool new_depth),
				    void (*cb_exit_func)(void *drcontext, bool thread_exit));
DR_API bool drmgr_unregister_cls_field(void (*cb_init_func)(void *drcontext, bool new_depth),
				       void (*cb_exit_func)(void *drcontext, bool thread_exit), int idx);
DR_API void *drmgr_get_cls_field(void *drcontext, int idx);
DR_API bool drmgr_set_cls_field(void *drcontext, int idx, void *value);
DR_API void *drmgr_get_parent_cls_field(void *drcontext, int idx);
DR_API bool drmgr_push_cls(void *drcontext);
DR_API bool drmgr_pop_cls(void *drcontext);

#include "drmgr_blocks.h"
#include "drmgr_cache_events.h"
