// The events that both engines have.
#pragma once

#include "client/api/callbacks.h"

extern struct event exit_event, post_attach_event, pre_detach_event, thread_init_event, thread_exit_event,
	module_load_event, module_unload_event, fork_event, nudge_event;
