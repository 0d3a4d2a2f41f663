#include "client/cache/engine.h"

#include <stdio.h>

#include "client/boot/raw.h"
#include "client/cache/contexts.h"
#include "client/cache/dispatch.h"
#include "client/cache/files/files.h"
#include "client/cache/store/events.h"
#include "client/cache/store/heads.h"
#include "client/cache/store/stops.h"
#include "client/cache/translate/translate.h"
#include "client/host/core/lock.h"

static bool is_started;
static int64_t rseq_offset;

void cache_wishes_changed(void)
{
	bool dumps = cache_options.tracedump_text || cache_options.tracedump_binary ||
		     cache_options.tracedump_origins;
	traces_are_thorough |= (cache_wishes.traces || dumps) && !cache_options.disable_traces;
	traces_are_on = traces_are_thorough || (cache_wishes.blocks && !cache_options.disable_traces);
	if (is_started)
		host.agent->set_translator(&cache_translator, cache_wishes.signals);
}

// For a thread that registered it before the cache came. Only glibc says where it is.
static uint64_t rseq_area(uint64_t fs)
{
	return rseq_offset && fs ? fs + (uint64_t)rseq_offset : 0;
}

static void find_rseq_offset(void)
{
	for (size_t i = 0; i < modules_count() && host.has_run; i++) {
		struct loaded_module *module = modules_at(i);
		uint64_t offset = module->is_loader && !module->is_private
					  ? modules_export(module, "__rseq_offset")
					  : 0;
		if (offset)
			rseq_offset = *(const int64_t *)offset;
	}
}

static bool make_room_for_threads(struct error *err)
{
	pid_list tids = { 0 };
	if (cache_options.thread_private)
		proc_threads(host.pid, &tids);
	size_t count = tids.count;
	vector_free(&tids);
	return stores_prepare((uint32_t)count) ||
	       fail(err,
		    "there is no room for a code cache for each of %zu threads: leave out -thread_private",
		    count);
}

static bool start(struct error *err)
{
	ways_out[WAY_DIRECT] = switch_enter;
	ways_out[WAY_RETURN] = switch_missed_return;
	ways_out[WAY_JUMP] = switch_missed_jump;
	ways_out[WAY_CALL_INDIRECT] = switch_missed_call;
	if (!zones_create(err) || !make_room_for_threads(err))
		return false;
	sequences_choose();
	regions_doubt();
	find_rseq_offset();
	is_started = true;
	cache_wishes_changed();
	return true;
}

static void stop(void)
{
	host.agent->set_translator(NULL, false);
	for (size_t i = 0; i < modules_count(); i++)
		files_remove(modules_at(i));
	is_started = cache_is_leaving = traces_are_on = traces_are_thorough = false;
	stores_forget_others(NULL);
	stops_remove(0, UINT64_MAX);
	heads_forget();
	// The host stays mapped after a detach, and the next one needs the room beside it.
	stores_unmap();
	zones_unmap();
}

static void ending(void)
{
	if (cache_wishes.deletions)
		cache_flush(0, UINT64_MAX);
}

static void forked(void)
{
	stores_forget_others(cache_self());
}

static void take_in(struct stopped_process *others)
{
	vector_each(tracee, &others->threads) {
		struct host_thread *block = world_thread_of(tracee);
		if (!block || block->is_ours)
			continue;
		struct cache_thread *thread = cache_of(block);
		uint64_t pc = state_pc(&tracee->state);
		resume_at(thread, (struct place){ pc, WAY_DIRECT });
		thread->is_native = false;
		thread->rseq = rseq_area(tracee->state.raw.fs_base);
		// The kernel may yet step back over a system call.
		thread->call = (struct system_call_state){ .pc = pc - SYSCALL_SIZE, .number = -1 };
		const char *next =
			state_may_restart(&tracee->state) ? switch_syscall + SYSCALL_SIZE : switch_resume;
		state_move(&tracee->state, (uint64_t)next, 0);
		tracee->is_changed = true;
	}
}

// Where a stopped thread can go on natively, or 0.
static uint64_t way_out(const struct tracee *tracee, struct cache_thread *thread)
{
	struct place place;
	uint64_t pc = state_pc(&tracee->state);
	if (signal_is_waiting(thread) || thread->is_stepping || thread->recording)
		return 0;
	if (pc == (uint64_t)switch_syscall + SYSCALL_SIZE)
		return thread->call.pc + SYSCALL_SIZE;
	if (safe_place_of(thread, pc, &place))
		return place.way == WAY_SYSCALL_WATCHED ? 0 : place.pc;
	// It waits for its turn in a dr_app_ routine.
	return thread->is_native && !zone_holding(pc) ? pc : 0;
}

static struct cache_thread *held_thread(const struct tracee *tracee)
{
	struct host_thread *block = world_thread_of(tracee);
	return block && !block->is_ours ? cache_of(block) : NULL;
}

static bool let_out(struct stopped_process *others)
{
	vector_each(tracee, &others->threads) {
		if (!held_thread(tracee) || way_out(tracee, held_thread(tracee)))
			continue;
		// All come to the dispatcher soon, and wait there.
		cache_is_leaving = true;
		for (struct store *store = stores_first(); store; store = store->next)
			store_retire(store);
		return false;
	}
	vector_each(tracee, &others->threads) {
		if (!held_thread(tracee))
			continue;
		state_move(&tracee->state, way_out(tracee, held_thread(tracee)), 0);
		tracee->is_changed = true;
	}
	return true;
}

static __attribute__((noreturn)) void enter(const dr_mcontext_t *context)
{
	struct cache_thread *thread = cache_self();
	struct hook frame;
	context_to_frame(context, &frame);
	resume_at(thread, (struct place){ (uint64_t)context->pc, WAY_DIRECT });
	thread->is_native = false;
	thread->rseq = thread->rseq ?: rseq_area(__builtin_ia32_rdfsbase64());
	// A hit may have been abandoned.
	struct thread_view *view = thread_view(host_of(thread));
	view->stack_top = view->stack_top ?: thread->stack_top;
	switch_restart(&frame.registers, frame.flags);
}

static void module_unloading(struct loaded_module *module)
{
	files_remove(module);
	stops_remove(module->start, module->end);
}

static const char *arm(struct site *site)
{
	stops_add_site(site);
	return NULL;
}

static bool commit(struct error *err)
{
	(void)err;
	return true;
}

static void count(dr_stats_t *stats)
{
	stats->basic_block_count = cache_statistics.blocks;
	stats->num_cache_exits = cache_statistics.dispatches;
}

static char *statistics(void)
{
	const struct cache_statistics *all = &cache_statistics;
	return text_format(
		"blocks: %lu\ntraces: %lu\nfragments: %lu\ncode_bytes: %lu\nexits: %lu\ntable_misses: %lu\n"
		"flushed: %lu\nchanged: %lu\nresets: %lu\nsignal_steps: %lu\npersisted: %lu\n",
		all->blocks, all->traces, all->fragments, all->code_bytes, all->dispatches, all->misses,
		all->flushed, all->stale, all->resets, all->steps, all->persisted);
}

const struct engine cache_engine = {
	.name = "cache",
	.start = start,
	.take_in = take_in,
	.let_out = let_out,
	.stop = stop,
	.enter = enter,
	.ending = ending,
	.forked = forked,
	.module_loaded = files_add,
	.module_unloading = module_unloading,
	.arm = arm,
	.commit = commit,
	.count = count,
	.statistics = statistics,
};
