// The interface's state for each thread, which lies at %gs:GS_API.
#pragma once

#include "client/host/core/host.h"
#include "client/host/core/thread.h"
#include "dr_os_utils.h"

enum { DRMGR_SLOTS = 64 };

// One depth of drmgr's context storage.
struct context_storage {
	void *slots[DRMGR_SLOTS];
	struct context_storage *outer, *inner;
};

struct api_thread {
	void *tls_field;
	void *drmgr_slots[DRMGR_SLOTS];
	struct context_storage
		*contexts; // the current one; there from the thread's init event on, if any is registered
	struct tracee *suspended;            // while dr_suspend_all_other_threads() holds it
	struct host_thread *acting_for;      // while it runs another thread's init or exit event
	struct client_thread *client_thread; // if dr_create_client_thread() made it
	dr_error_code_t error_code;
	// For the extensions that are part of this library, so that they take none of drmgr's slots.
	void *drwrap, *drmgr_blocks;
};

_Static_assert(sizeof(struct api_thread) <= GS_CACHE - GS_API, "it must fit its part of the block");

#define GS_OF_API(field) (GS_API + offsetof(struct api_thread, field))

static inline struct api_thread *api_of(void *drcontext)
{
	return (struct api_thread *)((struct host_thread *)drcontext)->api;
}
