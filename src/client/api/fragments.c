// Flushing, redirection, and what clients may ask about the code cache.
#include "client/api/services.h"
#include "client/cache/engine.h"
#include "client/cache/lists/building.h"
#include "client/cache/store/events.h"
#include "client/cache/store/heads.h"
#include "client/cache/translate/translate.h"
#include "client/host/core/lock.h"
#include "client/host/engine.h"
#include "client/instrument/frame.h"
#include "client/patching/engine.h"
#include "dr_api.h"

static void flush(app_pc start, size_t size, void (*callback)(int id), int id)
{
	uint64_t end = (uint64_t)start + size;
	host_lock();
	stores_flush((uint64_t)start, end < size ? UINT64_MAX : end);
	if (callback)
		deletions_then(callback, id);
	host_unlock();
}

bool dr_flush_region_ex(app_pc start, size_t size, void (*flush_completion_callback)(void *user_data),
			void *user_data)
{
	flush(start, size, NULL, 0);
	deletions_report();
	if (flush_completion_callback)
		flush_completion_callback(user_data);
	return size;
}

bool dr_flush_region(app_pc start, size_t size)
{
	return dr_flush_region_ex(start, size, NULL, NULL);
}

bool dr_unlink_flush_region(app_pc start, size_t size)
{
	flush(start, size, NULL, 0);
	return size;
}

bool dr_delay_flush_region(app_pc start, size_t size, uint flush_id,
			   void (*flush_completion_callback)(int flush_id))
{
	if (!size || host.engine == &patch_engine)
		return false;
	flush(start, size, flush_completion_callback, (int)flush_id);
	return true;
}

// Needs host_lock().
static struct fragment *find(void *drcontext, void *tag, enum fragment_flags flags, struct store **store_ret)
{
	for (struct store *store = stores_first(); store; store = store->next) {
		if (store->is_retired || (store->owner && host_of(store->owner) != drcontext))
			continue;
		*store_ret = store;
		return store_find_tagged(store, (uint64_t)tag, flags & FRAGMENT_TRACE)
			       ?: store_find_tagged(store, (uint64_t)tag, flags);
	}
	return NULL;
}

static uint size_of(void *drcontext, void *tag, enum fragment_flags flags)
{
	struct store *store;
	host_lock();
	const struct fragment *fragment = find(drcontext, tag, flags, &store);
	uint size = fragment ? fragment->size : 0;
	host_unlock();
	return size;
}

bool dr_delete_fragment(void *drcontext, void *tag)
{
	struct store *store;
	host_lock();
	struct fragment *fragment = find(drcontext, tag, FRAGMENT_BLOCK | FRAGMENT_TRACE, &store);
	if (fragment)
		fragment_kill(store, fragment);
	host_unlock();
	return fragment;
}

uint dr_fragment_size(void *drcontext, void *tag)
{
	return size_of(drcontext, tag, FRAGMENT_BLOCK | FRAGMENT_TRACE);
}

bool dr_fragment_exists_at(void *drcontext, void *tag)
{
	return dr_fragment_size(drcontext, tag);
}

bool dr_bb_exists_at(void *drcontext, void *tag)
{
	return size_of(drcontext, tag, FRAGMENT_BLOCK);
}

bool dr_trace_exists_at(void *drcontext, void *tag)
{
	return size_of(drcontext, tag, FRAGMENT_TRACE);
}

app_pc dr_fragment_app_pc(void *tag)
{
	return tag;
}

app_pc dr_app_pc_for_decoding(app_pc pc)
{
	return pc;
}

app_pc dr_app_pc_from_cache_pc(byte *cache_pc)
{
	host_lock();
	uint64_t pc = cache_program_address((uint64_t)cache_pc);
	host_unlock();
	return (app_pc)pc;
}

bool dr_mark_trace_head(void *drcontext, void *tag)
{
	if (cache_options.disable_traces || host.engine == &patch_engine)
		return false;
	struct store *store;
	host_lock();
	traces_are_on = traces_are_thorough = true;
	heads_add((uint64_t)tag);
	struct fragment *block = find(drcontext, tag, FRAGMENT_BLOCK, &store);
	if (block && !(block->flags & FRAGMENT_HEAD)) {
		block->flags |= FRAGMENT_HEAD;
		fragment_isolate(store, block);
	}
	host_unlock();
	return true;
}

bool dr_trace_head_at(void *drcontext, void *tag)
{
	host_lock();
	bool is_marked = heads_has((uint64_t)tag);
	host_unlock();
	return is_marked || size_of(drcontext, tag, FRAGMENT_HEAD);
}

static __attribute__((noreturn, noinline, target("general-regs-only"), no_stack_protector)) void
leave_for(const dr_mcontext_t *context)
{
	cache_self()->call.is_in_event = false;
	thread_abandon_callback();
	frame_abandon(context);
	cache_engine.enter(context);
}

bool dr_redirect_execution(dr_mcontext_t *context)
{
	const dr_mcontext_flags_t needed = DR_MC_INTEGER | DR_MC_CONTROL;
	require(host.engine == &cache_engine, "it needs the code cache");
	if (!context || context->size != sizeof(*context) || (context->flags & needed) != needed)
		return false;
	thread_open();
	cache_upcalls->transfer(DR_XFER_CLIENT_REDIRECT, 0, NULL, context);
	if (cache_of(thread_self())->recording)
		trace_abandon(cache_of(thread_self()));
	leave_for(context);
}
