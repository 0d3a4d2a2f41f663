// Events. Their callbacks run in the reverse order of registration, across all clients. Unregistering returns
// false for a function that is not registered.
#pragma once

#include "dr_config.h"

// The process ends, or the clients are detached. It follows the threads' exit events. An exec gives none.
DR_API void dr_register_exit_event(void (*func)(void));
DR_API bool dr_unregister_exit_event(void (*func)(void));

// All threads and modules that were there at the start have had their events. A launch gives it too.
DR_API bool dr_register_post_attach_event(void (*func)(void));
DR_API bool dr_unregister_post_attach_event(void (*func)(void));
DR_API void dr_register_pre_detach_event(void (*func)(void));
DR_API bool dr_unregister_pre_detach_event(void (*func)(void));
DR_API bool dr_is_detaching(void);

// At a start or an exit one thread may run these for the others, so use the `drcontext` that is passed.
DR_API void dr_register_thread_init_event(void (*func)(void *drcontext));
DR_API bool dr_unregister_thread_init_event(void (*func)(void *drcontext));
DR_API void dr_register_thread_exit_event(void (*func)(void *drcontext));
DR_API bool dr_unregister_thread_exit_event(void (*func)(void *drcontext));

// In the child of a fork.
DR_API void dr_register_fork_init_event(void (*func)(void *drcontext));
DR_API bool dr_unregister_fork_init_event(void (*func)(void *drcontext));

// `info` lasts until the callback returns: see dr_copy_module_data(). `loaded` is always true.
DR_API void dr_register_module_load_event(void (*func)(void *drcontext, const module_data_t *info,
						       bool loaded));
DR_API bool dr_unregister_module_load_event(void (*func)(void *drcontext, const module_data_t *info,
							 bool loaded));
DR_API void dr_register_module_unload_event(void (*func)(void *drcontext, const module_data_t *info));
DR_API bool dr_unregister_module_unload_event(void (*func)(void *drcontext, const module_data_t *info));

// A nudge is a number sent to one client of a running process.
DR_API void dr_register_nudge_event(void (*func)(void *drcontext, uint64 argument), client_id_t id);
DR_API bool dr_unregister_nudge_event(void (*func)(void *drcontext, uint64 argument), client_id_t id);
// Within this process. It does not wait. False if that client takes no nudges.
DR_API bool dr_nudge_client(client_id_t id, uint64 argument);
// To any process. It waits for another's callback to return, for at most `timeout_ms` unless that is 0.
DR_API dr_config_status_t dr_nudge_client_ex(process_id_t process_id, client_id_t client_id, uint64 argument,
					     uint timeout_ms);

typedef enum {
	DR_EXIT_MULTI_THREAD = 1,     // other threads run on during the exit events
	DR_EXIT_SKIP_THREAD_EXIT = 2, // threads that are alive at the exit get no exit event
} dr_exit_flags_t;

DR_API void dr_set_process_exit_behavior(dr_exit_flags_t flags);
// Lifts DR_DISALLOW_UNSAFE_STATIC from here on.
DR_API void dr_allow_unsafe_static_behavior(void);
