// The dispatcher's work at a site, and at the return of a call that began at one.
#include "arch/x86_64/convention.h"
#include "client/cache/contexts.h"
#include "client/cache/dispatch.h"
#include "client/cache/store/stops.h"

// By a hash of the stack pointer. A collision costs a second hit.
static uint64_t excused[1024];

static uint64_t *excuse_for(uint64_t sp)
{
	return &excused[sp * 0x9e3779b97f4a7c15 >> 54];
}

void hits_excuse(uint64_t pc, uint64_t sp)
{
	__atomic_store_n(excuse_for(sp), pc ^ sp, __ATOMIC_RELAXED);
}

static bool take_excuse(uint64_t pc, uint64_t sp)
{
	return __atomic_load_n(excuse_for(sp), __ATOMIC_RELAXED) == (pc ^ sp) &&
	       __atomic_exchange_n(excuse_for(sp), 0, __ATOMIC_RELAXED);
}

struct sequel hits_arrive(struct cache_thread *thread, struct hook *frame, uint64_t pc)
{
	struct site *site = stops_site_at(pc);
	uint64_t sp = frame->registers.value[RSP];
	if (!site || take_excuse(pc, sp))
		return go_on_at(pc, WAY_PAST_SITE);
	if (site->is_resolver) {
		thread->resolver = site->number;
		thread->resolver_sp = sp + 8;
		stops_add_return(*(const uint64_t *)sp);
		return go_on_at(pc, WAY_PAST_SITE);
	}
	dr_mcontext_t context;
	bool wants_return;
	context_from_frame(&context, frame, pc);
	thread->stack_top = thread_view(host_of(thread))->stack_top;
	enum outcome outcome = sites_hit(site, &context, !thread->has_called, &wants_return);
	thread->has_called = false;
	context_to_frame(&context, frame);
	if (wants_return)
		stops_add_return(*(const uint64_t *)sp);
	struct place place = { (uint64_t)context.pc, WAY_DIRECT };
	if (outcome != OUTCOME_REDIRECT)
		place = (struct place){ pc, WAY_PAST_SITE };
	// One that an action has raised comes at this very place.
	return signal_is_waiting(thread) ? resume_at(thread, place) : (struct sequel){ .place = place };
}

struct sequel hits_return(struct cache_thread *thread, struct hook *frame, uint64_t pc)
{
	thread->has_called = false;
	if (thread->resolver_sp == frame->registers.value[RSP]) {
		thread->resolver_sp = 0;
		sites_resolved(thread->resolver, frame->registers.value[RAX]);
		return go_on_at(pc, WAY_DIRECT);
	}
	dr_mcontext_t context;
	context_from_frame(&context, frame, pc);
	thread->stack_top = thread_view(host_of(thread))->stack_top;
	enum outcome outcome = sites_returned(&context);
	context_to_frame(&context, frame);
	return go_on_at(outcome == OUTCOME_REDIRECT ? (uint64_t)context.pc : pc, WAY_DIRECT);
}
