#include "client/cache/dispatch.h"

#include "arch/x86_64/convention.h"
#include "client/cache/contexts.h"
#include "client/cache/files/files.h"
#include "client/cache/lists/building.h"
#include "client/cache/store/events.h"
#include "client/cache/store/heads.h"
#include "client/cache/translate/translate.h"
#include "client/host/core/lock.h"
#include "client/host/upcalls.h"

bool cache_is_leaving;

static bool is_by_table(enum way way)
{
	return way >= WAY_RETURN && way <= WAY_CALL_INDIRECT;
}

// Loops begin at the targets of branches backwards, and their other paths at the exits of traces.
static bool trace_begins(const struct fragment *from, const struct exit *exit, const struct fragment *target)
{
	enum { SMALL_LOOP_BYTES = 128 };
	if (!(from->flags & FRAGMENT_BLOCK))
		return traces_are_thorough && (from->flags & FRAGMENT_TRACE);
	return from->tag >= target->tag &&
	       (traces_are_thorough || (!exit->is_jmp && from->tag - target->tag < SMALL_LOOP_BYTES));
}

static void find_head(struct store *store, struct fragment *target, const struct exit *exit)
{
	if ((target->flags & (FRAGMENT_BLOCK | FRAGMENT_HEAD)) != FRAGMENT_BLOCK || target->way != WAY_DIRECT)
		return;
	const struct fragment *from = exit ? fragment_holding((uint64_t)exit_end(exit) - 1, &store) : NULL;
	bool is_head = from && exit->way == WAY_DIRECT && trace_begins(from, exit, target);
	if (is_head || heads_has(target->tag)) {
		target->flags |= FRAGMENT_HEAD;
		fragment_isolate(store, target);
	}
}

// False if the place holds no code. Otherwise it is worth another search.
static __attribute__((noinline)) bool make_fragment(struct store *store, struct place place)
{
	struct reading reading;
	if (files_visit(store, place.pc))
		return true;
	enum translation result = translate(store, place, &reading);
	if (result == FOR_CLIENTS) {
		struct block_order order = { store, place, &reading, flush_count };
		host_unlock();
		thread_call_freely(block_build, &order);
		host_lock();
	}
	return result != NOT_CODE;
}

// Returns no fragment if the store has been retired, or the place holds no code.
static struct spot find_or_translate(struct store *store, struct place place, struct exit *exit)
{
	host_lock();
	struct spot spot = store_search(store, place);
	// The thread may well come here again.
	if (spot.fragment && !exit && !store_find(store, place).fragment)
		store_add_entry(store, place, spot);
	while (!spot.fragment && !store->is_retired && make_fragment(store, place))
		spot = store_search(store, place);
	if (spot.fragment && traces_are_on && place.way == WAY_DIRECT)
		find_head(store, spot.fragment, exit);
	if (spot.fragment && exit && !store->is_retired)
		exit_link(store, exit, spot);
	host_unlock();
	deletions_report();
	return spot;
}

static const void *record(struct cache_thread *thread, struct place place)
{
	struct trace_step step = { thread, place, NULL };
	thread_call_freely(trace_step, &step);
	deletions_report();
	return step.code;
}

static struct sequel go_natively(struct cache_thread *thread, uint64_t pc, bool is_bad)
{
	store_leave(thread);
	thread->is_native = !is_bad;
	thread->bad_pc = pc;
	return (struct sequel){ .place = { pc, WAY_NATIVE } };
}

// If the wrong landing is in several tables for returns, it may take several misses to mend the right one.
static void fill_slot(const struct cache_thread *thread, struct store *store, struct place place,
		      struct spot spot)
{
	unsigned table = 0;
	while (place.way == WAY_RETURN && table < return_table_count() &&
	       (uint64_t)*table_slot(store, place, table) != thread->spill[0])
		table++;
	if (table < return_table_count())
		table_set(store, place, table, spot);
}

static struct sequel travel(struct cache_thread *thread, struct hook *frame, struct place place,
			    struct exit *exit)
{
	struct store *store = thread->inside;
	if (!store || store->is_retired) {
		store = store_enter(thread);
		exit = NULL;
	}
	const void *code = thread->recording ? record(thread, place) : NULL;
	if (code)
		return (struct sequel){ .code = code };
	struct spot spot = store_find(store, place);
	if (!spot.fragment && host.upcalls->is_app_call(place.pc))
		return go_natively(thread, place.pc, false);
	if (!spot.fragment || (exit && !is_counted(spot.fragment, place.way)))
		spot = find_or_translate(store, place, exit);
	if (!spot.fragment && (store->is_retired || emulate_vsyscall(frame, &place)))
		return (struct sequel){ .place = place };
	if (!spot.fragment)
		return go_natively(thread, place.pc, true);
	if (is_by_table(place.way))
		fill_slot(thread, store, place, spot);
	if (is_counted(spot.fragment, place.way) &&
	    ++spot.fragment->arrivals >= (traces_are_thorough ? TRACE_THRESHOLD : LOOP_THRESHOLD)) {
		spot.fragment->arrivals = 0;
		code = record(thread, place);
	}
	return (struct sequel){ .code = code ? code : spot.code + landing_bytes(place.way) };
}

static struct sequel run_errand(struct cache_thread *thread, struct hook *frame, struct place place)
{
	if (thread->recording)
		record(thread, place);
	switch (place.way) {
	case WAY_SITE:
		return hits_arrive(thread, frame, place.pc);
	case WAY_RETURNED:
		return hits_return(thread, frame, place.pc);
	case WAY_STALE:
		cache_statistics.stale++;
		cache_flush(place.pc, place.pc + 1);
		return go_on_at(place.pc, thread->resume_way);
	case WAY_FPU:
		return translate_fpu_pc(place.pc);
	case WAY_ODD:
		return emulate_odd(frame, place.pc);
	default:
		return syscall_begin(thread, frame, place);
	}
}

const void *cache_dispatch(struct hook *frame)
{
	struct cache_thread *thread = cache_self();
	uint64_t unset = 0;
	if (!thread->way_back)
		__atomic_compare_exchange_n(&thread->way_back, &unset,
					    (uint64_t)&thread_view(host_of(thread))->program_sp, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	if (thread->is_traced)
		frame->flags |= TRAP_FLAG;
	thread->is_traced = false;
	if (cache_options.stats || cache_options.stats_json) {
		cache_statistics.dispatches++;
		cache_statistics.misses += thread->cause <= CAUSE_CALL;
	}

	struct sequel sequel;
	struct exit *exit = NULL;
	if (thread->cause >= CAUSE_LIMIT) {
		exit = record_at(thread->inside, thread->cause);
		sequel = go_on_at((uint64_t)exit->pc, exit->way);
		frame->registers.value[RSP] += exit->way == WAY_CALL ? 8 : 0;
	} else if (thread->cause == CAUSE_SYSCALL_DONE) {
		sequel = syscall_end(thread, frame);
	} else {
		sequel = go_on_at(thread->target,
				  thread->cause == CAUSE_RESUME ? thread->resume_way : thread->cause);
	}
	for (; !sequel.code; exit = NULL) {
		if (sequel.place.way == WAY_NATIVE)
			return (const void *)sequel.place.pc;
		if (cache_is_leaving && sequel.place.way != WAY_RETURNED && sequel.place.way != WAY_STALE) {
			store_leave(thread);
			resume_at(thread, sequel.place);
			return switch_wait;
		}
		sequel = sequel.place.way >= WAY_SITE ? run_errand(thread, frame, sequel.place)
						      : travel(thread, frame, sequel.place, exit);
	}
	return sequel.code;
}
