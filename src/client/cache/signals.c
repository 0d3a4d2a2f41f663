// The cache's part in the agent's handling of signals.
//
// A signal is delivered at a *safe place*, where the registers are the program's. A thread that is in the
// cache gets to the next one by single steps. One that is on its own stack runs freely, but finds its way
// back spoilt, and steps from that fault on. So code in the cache tests no flag. A fault cannot wait, and is
// undone instead.
#include "arch/x86_64/convention.h"
#include "client/cache/contexts.h"
#include "client/cache/dispatch.h"
#include "client/cache/lists/building.h"
#include "client/cache/store/events.h"
#include "client/cache/store/outline.h"
#include "client/cache/store/pieces.h"
#include "client/cache/translate/translate.h"
#include "client/host/recovery.h"
#include "dr_cache_events.h"

enum { SPOILT = 1, WAY_BACK_LOAD_BYTES = 4, PUSHF = 0x9c };
// A frame's reserved words say how the program is to be resumed, as long as its address stays the same.
enum { HIDDEN_PC = 6, HIDDEN_WAY };
#define HIDDEN_MAGIC 0x5374796c65744363UL

#define PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define SP(context) ((context)->uc_mcontext.gregs[REG_RSP])
#define FLAGS(context) ((context)->uc_mcontext.gregs[REG_EFL])

static bool lies_in(uint64_t address, const char *start, const char *end)
{
	return address >= (uint64_t)start && address < (uint64_t)end;
}

bool signal_is_waiting(const struct cache_thread *thread)
{
	return thread->way_back == SPOILT;
}

static void divert(void)
{
	cache_self()->way_back = SPOILT;
}

static void undivert(struct cache_thread *thread)
{
	thread->way_back = (uint64_t)&thread_view(host_of(thread))->program_sp;
}

static struct place place_in(const struct fragment *fragment, struct whereabouts where)
{
	if (where.kind == PIECE_REPEATED && !where.is_safe)
		return (struct place){ where.pc, WAY_BARE };
	return (struct place){ where.pc, where.pc == fragment->tag ? fragment->way : WAY_DIRECT };
}

bool safe_place_of(struct cache_thread *thread, uint64_t pc, struct place *place_ret)
{
	struct store *store;
	const struct fragment *fragment = fragment_holding(pc, &store);
	if (fragment) {
		struct whereabouts where = pieces_locate(fragment, pc);
		*place_ret = place_in(fragment, where);
		return where.is_safe;
	}
	if (lies_in(pc, switch_wait, switch_resume + 1))
		*place_ret = (struct place){ thread->target, thread->resume_way };
	else if (pc == (uint64_t)switch_syscall)
		*place_ret = (struct place){ thread->call.pc, WAY_SYSCALL_AGAIN };
	else if (pc == (uint64_t)switch_watched_syscall)
		*place_ret = (struct place){ thread->call.pc, WAY_SYSCALL_WATCHED };
	else if (pc == thread->bad_pc && !thread->is_native && !thread->inside)
		*place_ret = (struct place){ pc, WAY_DIRECT };
	else
		return false;
	return true;
}

static void stop_stepping(struct cache_thread *thread, ucontext_t *context)
{
	if (thread->is_stepping)
		FLAGS(context) &= ~TRAP_FLAG;
	thread->is_stepping = false;
}

// A program that sets the trap flag is told of each of its own instructions.
static bool hides_step(struct cache_thread *thread, ucontext_t *context)
{
	struct place place;
	uint64_t pc = (uint64_t)PC(context);
	if (pc == (uint64_t)switch_enter) {
		FLAGS(context) &= ~TRAP_FLAG;
		thread->is_traced = true;
		return true;
	}
	if (!safe_place_of(thread, pc, &place) || place.pc == thread->stepped)
		return true;
	thread->stepped = place.pc;
	return false;
}

static bool takes_signal(const void *signal_info, void *signal_context)
{
	struct cache_thread *thread = cache_self();
	const siginfo_t *info = signal_info;
	ucontext_t *context = signal_context;
	bool is_step = info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;
	if (info->si_signo == SIGSEGV && info->si_code > 0 && SP(context) == SPOILT &&
	    (uint64_t)info->si_addr == SPOILT) {
		SP(context) = (greg_t)thread_view(host_of(thread))->program_sp;
		PC(context) += WAY_BACK_LOAD_BYTES;
	} else if (is_step && thread->is_stepping) {
		if (*(const uint8_t *)thread->stepped == PUSHF)
			*(uint64_t *)SP(context) &= ~(uint64_t)TRAP_FLAG;
	} else {
		return is_step && hides_step(thread, context);
	}
	cache_statistics.steps++;
	stop_stepping(thread, context);
	undivert(thread);
	return true;
}

// Each round of it would be a step.
static bool is_repeating(uint64_t pc)
{
	struct store *store;
	const struct fragment *fragment = fragment_holding(pc, &store);
	return fragment && pieces_locate(fragment, pc).kind == PIECE_REPEATED;
}

static bool defers(void *signal_context, bool is_inside)
{
	struct cache_thread *thread = cache_self();
	ucontext_t *context = signal_context;
	uint64_t pc = (uint64_t)PC(context);
	struct place place;
	stop_stepping(thread, context);
	if (!is_inside && (safe_place_of(thread, pc, &place) || is_repeating(pc)))
		return false;
	divert();
	if (!is_inside && !thread->is_native && !lies_in(pc, switch_start, switch_end) &&
	    !(FLAGS(context) & TRAP_FLAG)) {
		FLAGS(context) |= TRAP_FLAG;
		thread->is_stepping = true;
		thread->stepped = pc;
	}
	return true;
}

static void undo(struct cache_thread *thread, struct hook *hook, enum piece_kind kind)
{
	uint64_t *value = hook->registers.value;
	if (kind >= PIECE_SPILLED)
		value[kind - PIECE_SPILLED] = thread->spill[0];
	if (kind == PIECE_RETURN)
		host_safe_copy(&value[RCX], (void *)value[RSP], sizeof(*value));
	if (kind == PIECE_CALLING || kind == PIECE_CHECKING)
		value[RCX] = thread->spill[0];
	if (kind == PIECE_CHECKING)
		value[RAX] = thread->spill[1];
	if (kind == PIECE_PUSHED || kind == PIECE_RETURN || kind == PIECE_CALLING)
		value[RSP] += 8;
}

struct arrival {
	const siginfo_t *info;
	ucontext_t *context;
	bool is_blocked;
	struct hook raw, shown;
	uint64_t raw_pc;
	struct place place;
	const struct fragment *fragment;
	struct whereabouts where;
	dr_signal_action_t action;
};

// Where the thread is in the program. False if it is in none of its code.
static bool locate(struct cache_thread *thread, struct arrival *arrival)
{
	struct store *store;
	uint64_t pc = arrival->raw_pc = frame_from_signal(&arrival->raw, arrival->context);
	frame_from_signal(&arrival->shown, arrival->context);
	arrival->fragment = fragment_holding(pc, &store);
	if (arrival->fragment) {
		arrival->where = pieces_locate(arrival->fragment, pc);
		arrival->place = place_in(arrival->fragment, arrival->where);
		if (!arrival->where.is_safe)
			undo(thread, &arrival->shown, arrival->where.kind);
		return true;
	}
	// A seccomp filter's trap comes after the call.
	if (pc == (uint64_t)switch_syscall + SYSCALL_SIZE ||
	    pc == (uint64_t)switch_watched_syscall + SYSCALL_SIZE)
		arrival->place = (struct place){ thread->call.pc + SYSCALL_SIZE, WAY_DIRECT };
	else if (thread->next == thread->bad_pc && !thread->inside && !thread->is_native &&
		 SP(arrival->context) == (greg_t)thread_view(host_of(thread))->program_sp &&
		 !lies_in(pc, switch_start, switch_end))
		arrival->place = (struct place){ thread->bad_pc, WAY_DIRECT }; // not even canonical, maybe
	else if (!safe_place_of(thread, pc, &arrival->place))
		return false;
	if (arrival->raw.registers.value[RCX] == (uint64_t)switch_syscall + SYSCALL_SIZE)
		arrival->shown.registers.value[RCX] = thread->call.pc + SYSCALL_SIZE;
	return true;
}

static void move_vectors(dr_mcontext_t *context, ucontext_t *signal, bool is_to_signal)
{
	enum {
		XMM_AT = 160,
		MAGIC_AT = 464,
		PRESENT_AT = 512,
		YMM_AT = 576,
		HAS_XSAVE = 0x46505853,
		HAS_YMM = 4
	};
	uint8_t *state = (uint8_t *)signal->uc_mcontext.fpregs;
	context->flags = DR_MC_ALL;
	bool has_ymm = state && *(uint32_t *)(state + MAGIC_AT) == HAS_XSAVE && (state[PRESENT_AT] & HAS_YMM);
	for (unsigned i = 0; i < MCXT_NUM_SIMD_SLOTS * 8; i++) {
		unsigned number = i / 8, word = i % 8;
		uint64 *ours = &context->simd[number].u64[word], *theirs = NULL;
		if (state && number < 16 && word < (has_ymm ? 4 : 2))
			theirs = (uint64 *)(state + (word < 2 ? XMM_AT : YMM_AT)) + 2 * number + word % 2;
		if (!is_to_signal)
			*ours = theirs ? *theirs : 0;
		else if (theirs)
			*theirs = *ours;
	}
}

static void ask_clients(void *user)
{
	struct arrival *arrival = user;
	dr_mcontext_t raw, context;
	context_from_frame(&raw, &arrival->raw, arrival->raw_pc);
	context_from_frame(&context, &arrival->shown, arrival->place.pc);
	move_vectors(&raw, arrival->context, false);
	move_vectors(&context, arrival->context, false);
	struct translation_report report = { &raw, &context, arrival->fragment, arrival->where.displaced };
	if (arrival->fragment && !arrival->where.is_safe)
		cache_upcalls->restore_state(&report);
	arrival->action = cache_upcalls->signal(arrival->info, arrival->is_blocked, &report);
	move_vectors(arrival->action == DR_SIGNAL_SUPPRESS ? &raw : &context, arrival->context, true);
	context_to_frame(&raw, &arrival->raw);
	context_to_frame(&context, &arrival->shown);
	arrival->raw_pc = (uint64_t)raw.pc;
	if ((uint64_t)context.pc != arrival->place.pc || arrival->action == DR_SIGNAL_REDIRECT)
		arrival->place = (struct place){ (uint64_t)context.pc, WAY_DIRECT };
}

static void report_delivery(void *user)
{
	ucontext_t *context = user;
	dr_mcontext_t from, to;
	struct hook hook;
	context_from_frame(&to, &hook, frame_from_signal(&hook, context));
	context_from_frame(&from, &hook, frame_from_signal(&hook, (ucontext_t *)to.rdx));
	cache_upcalls->transfer(DR_XFER_SIGNAL_DELIVERY, (int)to.rdi, &from, &to);
	context_to_frame(&to, &hook);
	frame_to_signal(&hook, (uint64_t)to.pc, context);
}

static void resumes(void *signal_context, bool is_at_handler)
{
	struct cache_thread *thread = cache_self();
	ucontext_t *context = signal_context;
	if (is_at_handler && cache_wishes.transfers)
		thread_call_freely(report_delivery, context);
	const unsigned long long *hidden = context->uc_mcontext.__reserved1;
	bool is_unmoved = hidden[HIDDEN_PC] == ((uint64_t)PC(context) ^ HIDDEN_MAGIC) &&
			  hidden[HIDDEN_WAY] < WAY_STALE && !is_at_handler;
	// The handler has slipped in a call, as Go's does to preempt, at a site that has been hit already.
	uint64_t top = 0;
	if (!is_unmoved && !is_at_handler && hidden[HIDDEN_WAY] == WAY_PAST_SITE &&
	    host_safe_copy(&top, (void *)SP(context), sizeof(top)) &&
	    top == (hidden[HIDDEN_PC] ^ HIDDEN_MAGIC))
		hits_excuse(top, (uint64_t)SP(context) + sizeof(top));
	thread->stepped = (uint64_t)PC(context);
	resume_at(thread,
		  (struct place){ (uint64_t)PC(context), is_unmoved ? hidden[HIDDEN_WAY] : WAY_DIRECT });
	PC(context) = (greg_t)switch_resume;
}

static enum signal_fate shows(void *signal_info, void *signal_context, bool is_blocked)
{
	struct cache_thread *thread = cache_self();
	siginfo_t *info = signal_info;
	ucontext_t *context = signal_context;
	stop_stepping(thread, context);
	struct arrival arrival = { .info = info, .context = context, .is_blocked = is_blocked };
	if (!locate(thread, &arrival))
		return FATE_DEFAULT;
	undivert(thread);
	bool is_fault = info->si_code > 0 && (info->si_signo == SIGILL || info->si_signo == SIGFPE ||
					      info->si_signo == SIGTRAP || info->si_signo == SIGSYS);
	if (is_fault && (uint64_t)info->si_addr == arrival.raw_pc)
		info->si_addr = (void *)arrival.place.pc;
	bool is_instrumented =
		arrival.fragment && (arrival.fragment->flags & (FRAGMENT_BLOCK | FRAGMENT_TRACE));
	if (cache_wishes.signals || (cache_wishes.blocks && arrival.fragment && !arrival.where.is_safe) ||
	    (is_instrumented && !arrival.where.is_safe))
		thread_call_freely(ask_clients, &arrival);
	if (arrival.action == DR_SIGNAL_SUPPRESS) {
		frame_to_signal(&arrival.raw, arrival.raw_pc, context);
		return FATE_DROPPED;
	}
	if (thread->recording)
		thread_call_freely(trace_abandon, thread);
	frame_to_signal(&arrival.shown, arrival.place.pc, context);
	context->uc_mcontext.__reserved1[HIDDEN_PC] = arrival.place.pc ^ HIDDEN_MAGIC;
	context->uc_mcontext.__reserved1[HIDDEN_WAY] = arrival.place.way;
	if (arrival.action != DR_SIGNAL_REDIRECT)
		return arrival.action == DR_SIGNAL_BYPASS ? FATE_DEFAULT : FATE_DELIVERED;
	resumes(context, false);
	return FATE_DROPPED;
}

const struct translator cache_translator = { takes_signal, defers, divert, shows, resumes, stores_prepare };
