#include "client/api/callbacks.h"

#include <string.h>

#include "client/host/core/host.h"
#include "client/host/core/lock.h"

// drmgr's callbacks run together, as if they were one that drmgr_init() had registered.
enum { GROUP_AFTER_DRMGR_INIT, GROUP_RANKED, GROUP_BEFORE_DRMGR_INIT };

// All under host_lock().
static struct event *used_events;
static bool has_drmgr;
static VECTOR(char *) names;

// One copy of each, so that names compare as pointers and outlive their callers'.
static const char *interned(const char *name)
{
	if (!name)
		return NULL;
	vector_each(known, &names)
		if (strcmp(*known, name) == 0)
			return *known;
	return *vector_push(&names, text_copy(name));
}

static bool is_same_list(const struct callback_list *a, const struct callback_list *b)
{
	if (a->count != b->count)
		return false;
	for (const struct callback *x = a->of, *y = b->of; x < a->of + a->count; x++, y++)
		if (x->function != y->function || x->partner != y->partner || x->user_data != y->user_data ||
		    x->key != y->key || x->takes_user_data != y->takes_user_data || x->group != y->group ||
		    x->priority != y->priority || x->name != y->name)
			return false;
	return true;
}

static size_t count_of(const struct event *event)
{
	return event->list ? event->list->count : 0;
}

// A copy with room for one more.
static struct callback_list *draft_of(const struct event *event)
{
	size_t count = count_of(event);
	struct callback_list *draft = allocate(1, sizeof(*draft) + (count + 1) * sizeof(draft->of[0]));
	for (; draft->count < count; draft->count++)
		draft->of[draft->count] = event->list->of[draft->count];
	return draft;
}

// An earlier list that is the same serves again, so that switching a callback on and off costs no memory.
static void publish(struct event *event, struct callback_list *draft)
{
	struct callback_list *list = event->history;
	while (list && !is_same_list(list, draft))
		list = list->older;
	if (list) {
		free(draft);
	} else {
		if (!event->history) {
			event->next_used = used_events;
			used_events = event;
		}
		draft->older = event->history;
		event->history = list = draft;
	}
	__atomic_store_n(&event->list, list->count ? list : NULL, __ATOMIC_RELEASE);
}

static void insert(struct event *event, size_t place, struct callback callback)
{
	struct callback_list *draft = draft_of(event);
	memmove(&draft->of[place + 1], &draft->of[place], (draft->count++ - place) * sizeof(callback));
	draft->of[place] = callback;
	publish(event, draft);
}

static bool unlock_and_tell(const struct event *event, bool has_changed)
{
	host_unlock();
	if (has_changed && event->changed)
		event->changed();
	return has_changed;
}

void event_add(struct event *event, struct callback callback, const char *caller)
{
	if (!callback.function)
		host_misuse("%s: the function is NULL", caller);
	host_lock();
	callback.group = has_drmgr ? GROUP_AFTER_DRMGR_INIT : GROUP_BEFORE_DRMGR_INIT;
	size_t place = 0;
	while (place < count_of(event) && event->list->of[place].group < callback.group)
		place++;
	insert(event, place, callback);
	unlock_and_tell(event, true);
}

static ssize_t place_of_name(const struct event *event, const char *name)
{
	for (size_t i = 0; name && i < count_of(event); i++)
		if (event->list->of[i].name && strcmp(event->list->of[i].name, name) == 0)
			return (ssize_t)i;
	return -1;
}

// -1 if the request cannot be met.
static ssize_t ranked_place(const struct event *event, const drmgr_priority_t *rank)
{
	ssize_t before = place_of_name(event, rank->before), after = place_of_name(event, rank->after);
	if (place_of_name(event, rank->name) >= 0 || (rank->before && before < 0) ||
	    (rank->after && after < 0))
		return -1;
	ssize_t place = 0;
	for (; (size_t)place < count_of(event); place++) {
		const struct callback *other = &event->list->of[place];
		if (place == before && other->priority < rank->priority)
			return -1;
		if (place == before || other->group > GROUP_RANKED ||
		    (other->group == GROUP_RANKED && other->priority > rank->priority))
			break;
	}
	return place > after ? place : -1;
}

bool event_add_ranked(struct event *event, struct callback callback, const drmgr_priority_t *priority)
{
	const drmgr_priority_t *rank = priority ?: &(drmgr_priority_t){ .struct_size = sizeof(*rank) };
	if ((!callback.function && !callback.partner) || rank->struct_size < sizeof(*rank))
		return false;
	host_lock();
	ssize_t place = ranked_place(event, rank);
	if (place >= 0) {
		callback.group = GROUP_RANKED;
		callback.priority = rank->priority;
		callback.name = interned(rank->name);
		insert(event, (size_t)place, callback);
	}
	return unlock_and_tell(event, place >= 0);
}

bool event_remove(struct event *event, struct callback callback)
{
	if (!callback.function && !callback.partner)
		return false;
	host_lock();
	for (size_t i = 0; i < count_of(event); i++) {
		const struct callback *other = &event->list->of[i];
		if (other->key != callback.key || (callback.function ? other->function != callback.function
								     : other->partner != callback.partner))
			continue;
		struct callback_list *draft = draft_of(event);
		memmove(&draft->of[i], &draft->of[i + 1], (--draft->count - i) * sizeof(callback));
		publish(event, draft);
		return unlock_and_tell(event, true);
	}
	return unlock_and_tell(event, false);
}

void callbacks_begin_ranked(void)
{
	has_drmgr = true;
}

static void remove_everywhere(bool keeps_core)
{
	has_drmgr = false;
	for (struct event *event = used_events; event; event = event->next_used) {
		host_lock();
		size_t count = count_of(event);
		struct callback_list *draft = draft_of(event);
		draft->count = 0;
		for (size_t i = 0; keeps_core && i < count; i++)
			if (draft->of[i].group != GROUP_RANKED) {
				draft->of[i].group = GROUP_BEFORE_DRMGR_INIT;
				draft->of[draft->count++] = draft->of[i];
			}
		publish(event, draft);
		unlock_and_tell(event, count_of(event) != count);
	}
}

void callbacks_end_ranked(void)
{
	remove_everywhere(true);
}

void callbacks_forget(void)
{
	remove_everywhere(false);
}
