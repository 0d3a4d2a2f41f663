#include "client/ext/drmgr/storage.h"

#include "client/api/callbacks.h"
#include "client/api/state.h"
#include "client/host/core/lock.h"
#include "client/host/threads.h"

// A bit for each index that is taken. Changed under host_lock().
static uint64_t thread_indexes, context_indexes;
// A callback's `function` is for init, its `partner` for exit, and its key is its index.
static struct event context_event;

static int take_index(uint64_t *taken, void (*prepare)(struct host_thread *thread, void *index))
{
	host_lock();
	int index = ~*taken ? __builtin_ctzll(~*taken) : -1;
	if (index >= 0)
		*taken |= 1UL << index;
	host_unlock();
	if (index >= 0 && host.stage != HOST_ABSENT)
		threads_visit(prepare, &index);
	return index;
}

static inline bool is_taken(uint64_t taken, int index)
{
	return (unsigned)index < DRMGR_SLOTS && taken >> index & 1;
}

bool storage_has_thread_field(int index)
{
	return is_taken(thread_indexes, index);
}

bool storage_has_context_field(int index)
{
	return is_taken(context_indexes, index);
}

static bool give_up_index(uint64_t *taken, int index)
{
	host_lock();
	bool was_taken = is_taken(*taken, index);
	if (was_taken)
		*taken &= ~(1UL << index);
	host_unlock();
	return was_taken;
}

void storage_forget(void)
{
	thread_indexes = context_indexes = 0;
}

static void clear_thread_slot(struct host_thread *thread, void *index)
{
	api_of(thread)->drmgr_slots[*(int *)index] = NULL;
}

int drmgr_register_tls_field(void)
{
	return take_index(&thread_indexes, clear_thread_slot);
}

bool drmgr_unregister_tls_field(int idx)
{
	return give_up_index(&thread_indexes, idx);
}

void *drmgr_get_tls_field(void *drcontext, int idx)
{
	struct api_thread *state = api_of(named_thread(drcontext, __func__));
	return (unsigned)idx < DRMGR_SLOTS ? state->drmgr_slots[idx] : NULL;
}

bool drmgr_set_tls_field(void *drcontext, int idx, void *value)
{
	struct api_thread *state = api_of(named_thread(drcontext, __func__));
	if (!is_taken(thread_indexes, idx))
		return false;
	state->drmgr_slots[idx] = value;
	return true;
}

static struct context_storage *new_context(struct context_storage *outer)
{
	struct context_storage *context = allocate(1, sizeof(*context));
	context->outer = outer;
	return context;
}

static struct context_storage *outermost(struct context_storage *context)
{
	while (context && context->outer)
		context = context->outer;
	return context;
}

bool contexts_are_used(void)
{
	return context_indexes;
}

void contexts_prepare(struct host_thread *thread)
{
	if (context_indexes && !api_of(thread)->contexts)
		api_of(thread)->contexts = new_context(NULL);
}

static void tell_entered(void *drcontext, bool is_new)
{
	event_each(each, &context_event)
		((void (*)(void *, bool))each->function)(drcontext, is_new);
}

static void tell_left(void *drcontext, bool is_for_good)
{
	event_each(each, &context_event)
		((void (*)(void *, bool))each->partner)(drcontext, is_for_good);
}

void contexts_begin(struct host_thread *thread)
{
	tell_entered(thread, true);
}

void contexts_end(struct host_thread *thread)
{
	struct api_thread *state = api_of(thread);
	struct context_storage *context = state->contexts;
	while (context && context->inner)
		context = context->inner;
	for (state->contexts = context; (context = state->contexts); free(context)) {
		tell_left(thread, true);
		state->contexts = context->outer;
		if (context->outer)
			context->outer->inner = NULL;
	}
}

static void clear_context_slot(struct host_thread *thread, void *index)
{
	contexts_prepare(thread);
	for (struct context_storage *it = outermost(api_of(thread)->contexts); it; it = it->inner)
		it->slots[*(int *)index] = NULL;
}

int drmgr_register_cls_field(void (*cb_init_func)(void *drcontext, bool new_depth),
			     void (*cb_exit_func)(void *drcontext, bool thread_exit))
{
	int index = cb_init_func && cb_exit_func ? take_index(&context_indexes, clear_context_slot) : -1;
	struct callback pair = { (generic_func_t)cb_init_func, (generic_func_t)cb_exit_func, .key = index };
	if (index >= 0)
		event_add_ranked(&context_event, pair, NULL);
	return index;
}

bool drmgr_unregister_cls_field(void (*cb_init_func)(void *drcontext, bool new_depth),
				void (*cb_exit_func)(void *drcontext, bool thread_exit), int idx)
{
	struct callback pair = { (generic_func_t)cb_init_func, (generic_func_t)cb_exit_func, .key = idx };
	return event_remove(&context_event, pair) && give_up_index(&context_indexes, idx);
}

static inline struct context_storage *current(void *drcontext, const char *caller)
{
	return api_of(named_thread(drcontext, caller))->contexts;
}

void *drmgr_get_cls_field(void *drcontext, int idx)
{
	struct context_storage *context = current(drcontext, __func__);
	return context && (unsigned)idx < DRMGR_SLOTS ? context->slots[idx] : NULL;
}

bool drmgr_set_cls_field(void *drcontext, int idx, void *value)
{
	struct context_storage *context = current(drcontext, __func__);
	if (!context || !is_taken(context_indexes, idx))
		return false;
	context->slots[idx] = value;
	return true;
}

void *drmgr_get_parent_cls_field(void *drcontext, int idx)
{
	struct context_storage *context = current(drcontext, __func__);
	return context && context->outer && (unsigned)idx < DRMGR_SLOTS ? context->outer->slots[idx] : NULL;
}

bool drmgr_push_cls(void *drcontext)
{
	struct context_storage *outer = current(drcontext, __func__);
	if (!outer)
		return false;
	bool is_new = !outer->inner;
	if (is_new)
		outer->inner = new_context(outer);
	api_of(drcontext)->contexts = outer->inner;
	tell_entered(drcontext, is_new);
	return true;
}

bool drmgr_pop_cls(void *drcontext)
{
	struct context_storage *context = current(drcontext, __func__);
	if (!context || !context->outer)
		return false;
	tell_left(drcontext, false);
	api_of(drcontext)->contexts = context->outer;
	return true;
}
