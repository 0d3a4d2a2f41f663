// Runs a site's actions. A call whose return is wanted gets one of the agent's records, whose pouch holds,
// for each action with an `after`, that action's own pouch and then its address.
#include <signal.h>

#include "client/boot/raw.h"
#include "client/host/core/context.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/core/vectors.h"
#include "client/host/recovery.h"
#include "client/host/site_entry.h"
#include "client/host/site_table.h"
#include "client/host/sites.h"
#include "protocol/hosted.h"

#define SAME(left, right) _Static_assert((size_t)(left) == (size_t)(right), #left)
SAME(SITE_STACK_TOP, GS_THREAD + offsetof(struct thread_view, stack_top));
SAME(SITE_PROGRAM_SP, GS_THREAD + offsetof(struct thread_view, program_sp));
SAME(SITE_CALLS_TOP, GS_THREAD + offsetof(struct thread_view, calls_top));
SAME(SITE_CALLS_LIMIT, GS_THREAD + offsetof(struct thread_view, calls_limit));
SAME(THREAD_CONTEXT, offsetof(struct host_thread, context));
SAME(THREAD_HITS, offsetof(struct host_thread, hits));
SAME(THREAD_LONE_ACTION, offsetof(struct host_thread, lone_action));
SAME(SITE_ADDRESS, offsetof(struct site, address));
SAME(SITE_NUMBER, offsetof(struct site, number));
SAME(LIST_LONE, offsetof(struct action_list, lone));
SAME(ACTION_QUICK_BEFORE, offsetof(struct action, quick_before));
SAME(ACTION_QUICK_AFTER, offsetof(struct action, quick_after));
SAME(ACTION_IS_REMOVED, offsetof(struct action, is_removed));
SAME(QUICK_REQUEST_MARK, QUICK_REQUEST);
SAME(ACTION_LONE_RECORD_BYTES, offsetof(struct action, lone_record_bytes));
SAME(RECORD_FRAME, offsetof(struct call_record, frame));
SAME(RECORD_RETURN_ADDRESS, offsetof(struct call_record, return_address));
SAME(RECORD_SITE, offsetof(struct call_record, site));
SAME(RECORD_SIZE_AND_KIND, offsetof(struct call_record, size));
SAME(RECORD_BYTES, sizeof(struct call_record));
SAME(USUAL_RECORD_BYTES, LEAST_POUCH_ROOM + sizeof(struct action *) + sizeof(struct call_record));
SAME(CALL_PLAIN, 0);

SAME(CONTEXT_PARTS, offsetof(dr_mcontext_t, flags));
SAME(CONTEXT_PARTS_GENERAL, DR_MC_INTEGER | DR_MC_CONTROL);
SAME(CONTEXT_PC, offsetof(dr_mcontext_t, pc));
SAME(SITE_INNER_DROP, INNER_DROP_BYTES);
SAME(CONTEXT_BYTES, sizeof(dr_mcontext_t));
SAME(CONTEXT_REGISTERS, offsetof(dr_mcontext_t, xdi));
SAME(CONTEXT_FLAGS, offsetof(dr_mcontext_t, xflags));
SAME(offsetof(struct site, actions), 0);

#define HOT static inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { ANY_SITE = UINT32_MAX };

typedef enum outcome action_half(struct action *action, dr_mcontext_t *context, void *pouch);

static bool has_go_sites;

static void remove_faulty(void *user)
{
	struct action *action = user;
	recovery_free_locks();
	host_lock();
	bool was_there = !action->is_removed;
	sites_remove(action);
	action->removal = 0;
	if (was_there && action->site->actions)
		__atomic_store_n(&action->site->actions->lone, NULL, __ATOMIC_RELAXED);
	host_unlock();
	if (was_there)
		action->faulted(action);
}

// A function of its own, since nothing stays in a register across the saving of its place. Returns -1 for a
// fault.
static __attribute__((noinline)) int call_guarded(struct action *action, dr_mcontext_t *context, void *pouch,
						  action_half *half)
{
	struct recovery recovery;
	recovery_enter(thread_self(), &recovery);
	int outcome = __builtin_setjmp(recovery.place) ? -1 : (int)half(action, context, pouch);
	recovery_leave(thread_self(), &recovery);
	return outcome;
}

enum { GENERAL_WORDS = offsetof(dr_mcontext_t, padding) / sizeof(uint64_t) };

HOT void copy_general(void *to, const void *from)
{
#pragma GCC unroll 20
	for (int i = 2; i < GENERAL_WORDS; i++)
		((uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

HOT void copy_xmm(uint64_t *to, const uint64_t *from, size_t to_step, size_t from_step)
{
#pragma GCC unroll 16
	for (int i = 0; i < 16; i++) {
		to[i * to_step] = from[i * from_step];
		to[i * to_step + 1] = from[i * from_step + 1];
	}
}

static __attribute__((noinline)) int call_with_needs(struct action *action, dr_mcontext_t *context,
						     void *pouch, action_half *half, bool is_anywhere)
{
	enum { VECTOR_WORDS = sizeof(dr_zmm_t) / sizeof(uint64_t) };
	enum needs needs = action->needs;
	struct saved_units units;
	uint64_t general[GENERAL_WORDS], xmm[2 * 16];
	bool may_write_xmm = (needs & NEEDS_CONTEXT) && (needs & (NEEDS_XMM | NEEDS_WIDE));
	vectors_save(context, &units, needs, is_anywhere);
	if (needs & NEEDS_CONTEXT)
		copy_general(general, context);
	if (may_write_xmm)
		copy_xmm(xmm, context->simd->u64, 2, VECTOR_WORDS);
	if (needs & NEEDS_LIBC)
		thread_open();
	int outcome = call_guarded(action, context, pouch, half);
	if (needs & NEEDS_LIBC)
		thread_close();
	if (unlikely(outcome < 0) && (needs & NEEDS_CONTEXT))
		copy_general(context, general);
	if (unlikely(outcome < 0) && may_write_xmm)
		copy_xmm(context->simd->u64, xmm, VECTOR_WORDS, 2);
	vectors_restore(context, &units, needs);
	return outcome;
}

HOT enum outcome act(struct action *action, dr_mcontext_t *context, void *pouch, action_half *half,
		     bool is_anywhere)
{
	int outcome = action->needs ? call_with_needs(action, context, pouch, half, is_anywhere)
				    : call_guarded(action, context, pouch, half);
	if (likely(outcome >= 0))
		return (enum outcome)outcome;
	thread_call_freely(remove_faulty, action);
	return OUTCOME_SKIP_AFTER;
}

HOT void begin_hit(struct host_thread *thread, dr_mcontext_t *context)
{
	context->size = sizeof(*context);
	context->flags = DR_MC_INTEGER | DR_MC_CONTROL;
	thread->context = context;
	// sites_await() has the fence.
	__atomic_store_n(&thread->hits, thread->hits + 1, __ATOMIC_RELAXED);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// Another thread that has been preempted in a hit is being waited for.
void site_yield(void)
{
	if (!host.is_confined)
		RAW(sched_yield, 0);
}

HOT void end_hit(struct host_thread *thread)
{
	thread->context = NULL;
	__atomic_store_n(&thread->hits, thread->hits + 1, __ATOMIC_RELEASE);
	if (unlikely(__atomic_load_n(&sites_awaiters, __ATOMIC_RELAXED)))
		site_yield();
}

// The thunk has pushed a record before it calls a lone action at an entry, and popped it at a return.
static void empty_lone_record(struct host_thread *thread, const struct action *action)
{
	struct thread_view *view = thread_view(thread);
	const struct call_record *top = (struct call_record *)view->calls_top - 1;
	if (!action->lone_record_bytes || top->frame != thread->context->xsp ||
	    top->frame != view->program_sp + 8)
		return;
	struct call_record empty = { top->frame, top->return_address, top->site, sizeof(empty), CALL_PLAIN };
	view->calls_top -= action->lone_record_bytes - sizeof(empty);
	((struct call_record *)view->calls_top)[-1] = empty;
}

// Without needs it has not changed `pc`, so to redirect is to go on.
void site_obey(uint32_t request)
{
	struct host_thread *thread = thread_self();
	struct action *action = thread->lone_action;
	if (action->obey && action->obey(action, request) == OUTCOME_SKIP_AFTER)
		empty_lone_record(thread, action);
}

void site_remove_lone(void)
{
	struct host_thread *thread = thread_self();
	struct action *action = thread->lone_action;
	thread->lone_action = NULL;
	empty_lone_record(thread, action);
	while (thread->open_depth)
		thread_close();
	thread_call_freely(remove_faulty, action);
	end_hit(thread);
}

HOT struct call_record *top_record(struct host_thread *thread)
{
	return (struct call_record *)thread_view(thread)->calls_top - 1;
}

static __attribute__((noinline)) uint64_t go_frame(const dr_mcontext_t *context, uint64_t address)
{
	uint64_t top = 0;
	host_safe_copy(&top, (const char *)context->r14 + GO_STACK_HI_OFFSET, sizeof(top));
	return context->r14 + ((top - address) << GO_FRAME_SHIFT);
}

static enum outcome call_abandoned(struct action *action, dr_mcontext_t *context, void *pouch)
{
	(void)context;
	action->abandoned(action, pouch);
	return OUTCOME_GO_ON;
}

HOT bool lies_just_below(const struct call_record *record, uint64_t frame)
{
	return record->frame && frame - record->frame - 1 < SAME_STACK_BYTES;
}

// Whether the call that is beginning has the frame of the last one, and is no tail call of it.
static bool takes_place_of(const struct call_record *record, enum call_kind kind)
{
	uint64_t found = *(const uint64_t *)record->frame;
	if (kind == CALL_PLAIN)
		return host.agent->real_return(found) == found;
	return record->return_address != found || kind == CALL_FIRST;
}

static bool may_abandon(const struct call_record *record)
{
	// The agent has records of its own, which have no site's number.
	return record->site < SITE_LIMIT &&
	       (record->size == sizeof(*record) ? record->kind == CALL_PLAIN
						: ((struct action *const *)record)[-1]->abandoned != NULL);
}

// Calls that were deeper on this stack have been ended by longjmp or an exception. Only those whose actions
// ask are judged so; the rest wait with the agent, in case they are a coroutine's.
static __attribute__((noinline)) void abandon_deeper(struct host_thread *thread, dr_mcontext_t *context,
						     uint64_t frame)
{
	for (struct call_record *record;
	     lies_just_below(record = top_record(thread), frame) && may_abandon(record);) {
		uint8_t *start = thread_view(thread)->calls_top -= record->size;
		for (uint8_t *end = (uint8_t *)record; end > start;) {
			struct action *action = ((struct action **)end)[-1];
			end -= sizeof(action) + pouch_room(action);
			if (action->abandoned)
				act(action, context, end, call_abandoned, false);
		}
	}
}

HOT enum outcome call_afters(const uint8_t *start, uint8_t *end, dr_mcontext_t *context)
{
	while (end > start) {
		struct action *action = ((struct action **)end)[-1];
		end -= sizeof(action) + pouch_room(action);
		if (likely(!sites_are_shut) &&
		    act(action, context, end, action->after, false) == OUTCOME_REDIRECT)
			return OUTCOME_REDIRECT;
	}
	return OUTCOME_GO_ON;
}

static __attribute__((noinline)) void end_at_once(const uint8_t *start, uint8_t *end, dr_mcontext_t *context)
{
	app_pc pc = context->pc;
	context->pc = (app_pc)host.agent->real_return((uint64_t)pc);
	if (call_afters(start, end, context) != OUTCOME_REDIRECT)
		context->pc = pc;
}

// With `kind`, which is CALL_PLAIN for the patch engine, a record is left even if it is empty, so that the
// return need not search in vain.
HOT enum outcome run_befores(struct host_thread *thread, struct site *site, dr_mcontext_t *context,
			     enum call_kind kind, bool *wants_return_ret)
{
	struct thread_view *view = thread_view(thread);
	uint64_t sp = context->xsp, frame = sp;
	begin_hit(thread, context);
	const struct action_list *list = __atomic_load_n(&site->actions, __ATOMIC_ACQUIRE);
	bool has_record = list && list->has_record;
	context->pc = (app_pc)site->address;
	if (has_record) {
		if (unlikely(site->is_go)) {
			has_go_sites = true;
			frame = go_frame(context, sp);
		} else if (unlikely(lies_just_below(top_record(thread), frame + 1))) {
			abandon_deeper(thread, context, frame);
			if (top_record(thread)->frame == frame && takes_place_of(top_record(thread), kind))
				abandon_deeper(thread, context, frame + 1);
		}
	}
	if (list && unlikely(view->calls_top + list->record_bytes > view->calls_limit))
		view->services->spill_calls(view->self);
	uint8_t *start = view->calls_top, *end = start;
	enum outcome outcome = OUTCOME_GO_ON;
	for (uint32_t i = 0; list && i < list->count && outcome != OUTCOME_REDIRECT; i++) {
		struct action *action = list->of[i];
		if (unlikely(__atomic_load_n(&action->is_removed, __ATOMIC_ACQUIRE)) &&
		    action->removal <= __atomic_load_n(&sites_firm_removals, __ATOMIC_RELAXED))
			continue;
		outcome = action->before ? act(action, context, end, action->before, !site->is_entry)
					 : OUTCOME_GO_ON;
		if (has_record && action->after && outcome == OUTCOME_GO_ON) {
			end += pouch_room(action) + sizeof(action);
			((struct action **)end)[-1] = action;
		}
	}
	bool is_redirected = outcome == OUTCOME_REDIRECT && (uint64_t)context->pc != site->address;
	// An action has returned on the function's behalf.
	if (unlikely(is_redirected && end > start && context->xsp > sp)) {
		end_at_once(start, end, context);
		end = start;
	}
	*wants_return_ret = has_record && (end > start || (kind == CALL_PLAIN && !is_redirected));
	if (*wants_return_ret) {
		const struct call_record *top = top_record(thread);
		uint64_t return_address = *(const uint64_t *)sp;
		if (kind == CALL_CHAINED && (top->frame != frame || top->return_address != return_address))
			kind = CALL_FIRST;
		struct call_record *record = (struct call_record *)end;
		record->frame = frame;
		record->return_address = return_address;
		record->site = site->number;
		record->size = (uint16_t)(end - start + sizeof(*record));
		record->kind = kind;
		__atomic_store_n(&view->calls_top, (uint8_t *)(record + 1), __ATOMIC_RELEASE);
		// The call goes on elsewhere, as after a tail jump.
		if (unlikely(is_redirected) && kind == CALL_PLAIN && site->may_replace_return)
			host.agent->replace_return();
	}
	end_hit(thread);
	return outcome == OUTCOME_REDIRECT ? outcome : OUTCOME_GO_ON;
}

// For the record on top, within a hit.
HOT enum outcome run_afters(struct host_thread *thread, dr_mcontext_t *context)
{
	uint8_t *end = (uint8_t *)top_record(thread);
	return call_afters(thread_view(thread)->calls_top -= top_record(thread)->size, end, context);
}

static __attribute__((noinline)) bool find_record(struct host_thread *thread, dr_mcontext_t *context,
						  uint64_t frame, uint64_t return_address, uint32_t site)
{
	abandon_deeper(thread, context, frame);
	return thread_view(thread)->services->find_call(agent_part(thread), frame, return_address, site);
}

static __attribute__((noreturn)) void resume(const dr_mcontext_t *context, uint64_t pc, uint64_t sp)
{
	struct registers registers;
	context_to_registers(context, &registers);
	registers.value[CONTEXT_SP] = sp;
	host.agent->resume(&registers, context->xflags, pc);
}

// The thunk comes back with the stack pointer that it was called with.
static __attribute__((noinline)) void go_elsewhere(const dr_mcontext_t *context, enum outcome outcome,
						   uint64_t sp)
{
	struct thread_view *view = thread_view(thread_self());
	uint64_t *slot = (uint64_t *)view->program_sp, drop = sp - (uint64_t)(slot + 1);
	uint64_t found = *slot, next = host.agent->real_return(found);
	if (outcome != OUTCOME_REDIRECT)
		resume(context, next, context->xsp - drop);
	if (context->xsp != (uint64_t)(slot + 1) || found != next ||
	    !__atomic_compare_exchange_n(slot, &found, host.agent->landing((uint64_t)context->pc), false,
					 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		resume(context, (uint64_t)context->pc, context->xsp);
}

void site_entered(struct site *site, dr_mcontext_t *context)
{
	uint64_t sp = context->xsp;
	bool wants_return;
	enum outcome outcome = run_befores(thread_self(), site, context, CALL_PLAIN, &wants_return);
	if (likely(outcome == OUTCOME_GO_ON && context->xsp == sp))
		return;
	// The site's own address means its instruction, and not another hit.
	go_elsewhere(context, (uint64_t)context->pc == site->address ? OUTCOME_GO_ON : outcome, sp);
}

// The trampoline has pushed the flags and cleared the direction, and pops them afterwards.
void site_entered_backwards(struct site *site, dr_mcontext_t *context)
{
	enum { CHANGEABLE = 0xcd5 }; // the direction and the six of arithmetic
	struct host_thread *thread = thread_self();
	uint64_t sp = context->xsp;
	uint64_t flags = context->xflags = *(const uint64_t *)(sp - INNER_DROP_BYTES);
	enum outcome outcome = run_befores(thread, site, context, CALL_PLAIN, &(bool){ false });
	context->xflags = (flags & ~(uint64_t)CHANGEABLE) | (context->xflags & CHANGEABLE);
	if (outcome == OUTCOME_REDIRECT && (uint64_t)context->pc != site->address)
		resume(context, (uint64_t)context->pc, context->xsp);
	uint64_t next = host.agent->real_return(*(const uint64_t *)thread_view(thread)->program_sp);
	*(uint64_t *)(context->xsp - INNER_DROP_BYTES) = context->xflags;
	if (context->xsp != sp)
		resume(context, next, context->xsp - INNER_DROP_BYTES);
}

void site_returning(struct site *site, dr_mcontext_t *context)
{
	struct host_thread *thread = thread_self();
	uint64_t sp = context->xsp, return_address = *(const uint64_t *)sp;
	uint64_t frame = unlikely(site->is_go) ? go_frame(context, sp) : sp;
	const struct call_record *top = top_record(thread);
	enum outcome outcome = OUTCOME_GO_ON;
	begin_hit(thread, context);
	context->xsp = sp + sizeof(uint64_t);
	context->pc = (app_pc)return_address;
	if (unlikely(return_address - (uint64_t)host.agent_image < host.agent_image->text_bytes))
		context->pc = (app_pc)host.agent->real_return(return_address);
	if (likely(top->frame == frame && top->return_address == return_address &&
		   top->site == site->number && top->kind == CALL_PLAIN) ||
	    find_record(thread, context, frame, return_address, site->number))
		outcome = run_afters(thread, context);
	end_hit(thread);
	if (unlikely(outcome == OUTCOME_REDIRECT))
		resume(context, (uint64_t)context->pc, context->xsp);
	if (unlikely(context->xsp != sp + sizeof(uint64_t)))
		resume(context, return_address, context->xsp);
}

// The thunks do this for themselves: see protocol/hosted.h.
HOT void set_stack_top(struct host_thread *thread, uint64_t top)
{
	__atomic_store_n(&thread_view(thread)->stack_top, top, __ATOMIC_RELEASE);
}

void sites_returned_to_stub(struct hook *hook, uint64_t return_address)
{
	struct host_thread *thread = thread_self();
	uint64_t sp = (uint64_t)(hook->return_slot + 1), top = thread_view(thread)->stack_top;
	dr_mcontext_t context;
	set_stack_top(thread, 0);
	context_from_hook(&context, hook);
	context.xsp = sp;
	context.pc = (app_pc)return_address;
	begin_hit(thread, &context);
	enum outcome outcome = run_afters(thread, &context);
	end_hit(thread);
	if (outcome == OUTCOME_REDIRECT || context.xsp != sp)
		resume(&context, outcome == OUTCOME_REDIRECT ? (uint64_t)context.pc : return_address,
		       context.xsp);
	context_to_hook(&context, hook);
	set_stack_top(thread, top);
}

enum outcome sites_hit(struct site *site, dr_mcontext_t *context, bool may_be_tail_call,
		       bool *wants_return_ret)
{
	struct host_thread *thread = thread_self();
	uint64_t top = thread_view(thread)->stack_top;
	set_stack_top(thread, 0);
	enum outcome outcome = run_befores(thread, site, context,
					   may_be_tail_call ? CALL_CHAINED : CALL_FIRST, wants_return_ret);
	set_stack_top(thread, top);
	return (uint64_t)context->pc == site->address ? OUTCOME_GO_ON : outcome;
}

enum outcome sites_returned(dr_mcontext_t *context)
{
	struct host_thread *thread = thread_self();
	uint64_t top = thread_view(thread)->stack_top, frame = context->xsp - sizeof(uint64_t),
		 pc = (uint64_t)context->pc;
	enum outcome outcome = OUTCOME_GO_ON;
	set_stack_top(thread, 0);
	begin_hit(thread, context);
	if (has_go_sites && top_record(thread)->frame != frame)
		frame = go_frame(context, frame);
	for (bool is_last = false;
	     !is_last && outcome == OUTCOME_GO_ON && find_record(thread, context, frame, pc, ANY_SITE);) {
		is_last = top_record(thread)->kind == CALL_FIRST;
		context->pc = (app_pc)pc;
		outcome = run_afters(thread, context);
	}
	end_hit(thread);
	set_stack_top(thread, top);
	return outcome;
}

void sites_raise(int signal)
{
	siginfo_t info;
	for (size_t i = 0; i < sizeof(info) / sizeof(uint64_t); i++)
		((volatile uint64_t *)&info)[i] = 0;
	info.si_signo = signal;
	// The first code of each fault.
	info.si_code = SIGNAL_BIT(signal) & ASYNCHRONOUS_SIGNALS ? SI_TKILL : 1;
	if (info.si_code == SI_TKILL) {
		RAW(tgkill, RAW(getpid, 0), RAW(gettid, 0), signal);
		return;
	}
	info.si_addr = thread_self()->context->pc;
	host.agent->raise(&info);
}

static void copy_vectors(dr_mcontext_t *to, const dr_mcontext_t *from)
{
	if (to != from)
		copy_plainly(to->simd, from->simd, sizeof(to->simd) + sizeof(to->opmask));
}

void sites_get_vectors(dr_mcontext_t *context)
{
	copy_vectors(context, thread_self()->context);
}

void sites_set_vectors(const dr_mcontext_t *context)
{
	copy_vectors(thread_self()->context, context);
}
