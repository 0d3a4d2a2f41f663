// The callbacks of one event, core and drmgr's alike, in the order in which they run. A zeroed event has
// none. A list is replaced whole and never freed, so running one takes no lock, and a callback need not
// return.
#pragma once

#include "client/instrument/counters.h"
#include "drmgr.h"

struct callback {
	generic_func_t function;
	generic_func_t partner; // for a registration of two functions; either may then be NULL
	void *user_data;
	int64_t key;          // the event's own: a client's id, an opcode, a kind of signature
	bool takes_user_data; // as its last argument
	// The list's own.
	uint8_t group;
	int priority;
	const char *name;
};

struct callback_list {
	struct callback_list *older;
	size_t count;
	struct callback of[];
};

struct event {
	struct callback_list *list; // NULL when there are none
	// Or NULL: called after each change, under no lock.
	void (*changed)(void);
	struct callback_list *history;
	struct event *next_used;
};

#define CALLBACK(func) ((struct callback){ .function = (generic_func_t)(func) })
#define CALLBACK_WITH(func, data) \
	((struct callback){       \
		.function = (generic_func_t)(func), .user_data = (data), .takes_user_data = true })

// For dr_register_*(): the latest runs first. `caller` is for the message if there is no function.
void event_add(struct event *event, struct callback callback, const char *caller);
// For drmgr_register_*(). `priority` may be NULL.
bool event_add_ranked(struct event *event, struct callback callback, const drmgr_priority_t *priority);
// Removes one with this key and function; or if that is NULL, with this partner.
bool event_remove(struct event *event, struct callback callback);

// drmgr's first init, and its last exit, which removes the ranked callbacks of all events.
void callbacks_begin_ranked(void);
void callbacks_end_ranked(void);
// Empties all events.
void callbacks_forget(void);

static inline const struct callback_list *event_list(const struct event *event)
{
	return __atomic_load_n(&event->list, __ATOMIC_ACQUIRE);
}

static inline const struct callback_list *event_list_to_run(const struct event *event)
{
	if (__builtin_expect(counters_are_spread, 0))
		counters_gather();
	return event_list(event);
}

#define event_each(item, event)                                                                 \
	for (const struct callback_list *list_ = event_list_to_run(event); list_; list_ = NULL) \
		for (const struct callback *item = list_->of; item < list_->of + list_->count; item++)

// Calls it, with the user data last if it takes that: callback_call(each, bool, (void *, int), drcontext, 3).
#define callback_call(callback, result, types, ...)                                                     \
	((callback)->takes_user_data ? ((result(*)(CALLBACK_TYPES types, void *))(callback)->function)( \
					       __VA_ARGS__, (callback)->user_data)                      \
				     : ((result(*) types)(callback)->function)(__VA_ARGS__))
#define CALLBACK_TYPES(...) __VA_ARGS__
