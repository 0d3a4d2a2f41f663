// The program's system calls. Clients see them first, and then the agent. The thread makes one outside the
// cache, in switch.S, so that it keeps no store alive while it waits.
#include <errno.h>
#include <sys/syscall.h>

#include "arch/x86_64/convention.h"
#include "client/cache/contexts.h"
#include "client/cache/dispatch.h"
#include "client/cache/engine.h"
#include "client/cache/files/files.h"
#include "client/cache/store/events.h"
#include "client/host/core/lock.h"
#include "client/host/recovery.h"

enum { FILTERED_NUMBERS = 1024 };
enum answer { UNASKED, UNWANTED, WANTED };

static uint8_t answers[FILTERED_NUMBERS];

void syscalls_forget_filters(void)
{
	for (size_t i = 0; i < COUNT(answers); i++)
		__atomic_store_n(&answers[i], UNASKED, __ATOMIC_RELAXED);
}

static void ask_filters(void *user)
{
	struct system_call_state *call = user;
	call->is_reported = cache_upcalls->filter_syscall((int)call->number);
}

static void read_call(struct system_call_state *call, const struct hook *frame)
{
	const uint64_t *value = frame->registers.value;
	call->number = (int)value[RAX];
	call->arguments[0] = value[RDI];
	call->arguments[1] = value[RSI];
	call->arguments[2] = value[RDX];
	call->arguments[3] = value[R10];
	call->arguments[4] = value[R8];
	call->arguments[5] = value[R9];
}

static void filter(struct system_call_state *call)
{
	uint8_t other = UNASKED,
		*answer = (uint64_t)call->number < COUNT(answers) ? &answers[call->number] : &other;
	call->is_reported = *answer == WANTED;
	if (*answer != UNASKED)
		return;
	thread_call_freely(ask_filters, call);
	*answer = call->is_reported ? WANTED : UNWANTED;
}

struct report {
	struct system_call_state *call;
	struct hook *frame;
	bool goes_ahead;
};

static void report_call(void *user)
{
	struct report *report = user;
	struct system_call_state *call = report->call;
	dr_mcontext_t context;
	context_from_frame(&context, report->frame, call->pc + SYSCALL_SIZE);
	call->is_in_event = true;
	if (call->is_over)
		cache_upcalls->after_syscall((int)call->number, &context);
	else
		report->goes_ahead = cache_upcalls->before_syscall((int)call->number, &context);
	call->is_in_event = false;
	context_to_frame(&context, report->frame);
}

static void report_signal_return(void *user)
{
	struct report *report = user;
	ucontext_t *frame = (ucontext_t *)report->frame->registers.value[RSP], saved;
	size_t size = offsetof(ucontext_t, uc_mcontext.fpregs);
	if (host_safe_copy(&saved, frame, size) != size)
		return;
	dr_mcontext_t from, to;
	struct hook hook;
	context_from_frame(&from, report->frame, report->call->pc + SYSCALL_SIZE);
	context_from_frame(&to, &hook, frame_from_signal(&hook, &saved));
	cache_upcalls->transfer(DR_XFER_SIGNAL_RETURN, 0, &from, &to);
	context_to_frame(&to, &hook);
	frame_to_signal(&hook, (uint64_t)to.pc, &saved);
	host_safe_copy(frame, &saved, size);
}

static struct sequel conclude(struct cache_thread *thread, struct hook *frame)
{
	struct system_call_state *call = &thread->call;
	uint64_t result = frame->registers.value[RAX];
	frame->registers.value[RCX] = call->pc + SYSCALL_SIZE;
	frame->registers.value[R11] = frame->flags;
	memory_after_call(call, result);
	if (call->number == SYS_rseq && !result)
		thread->rseq = call->arguments[2] ? 0 : call->arguments[0];
	call->is_over = true;
	call->wants_another = false;
	if (call->is_reported)
		thread_call_freely(report_call, &(struct report){ call, frame, true });
	return call->wants_another ? go_on_at(call->pc, WAY_SYSCALL)
				   : go_on_at(call->pc + SYSCALL_SIZE, WAY_DIRECT);
}

static void retire_own_store(struct cache_thread *thread)
{
	host_lock();
	store_retire(thread->own);
	host_unlock();
	deletions_report();
}

// Returns an errno to fail with, or 0.
static int judge_own(struct cache_thread *thread, struct hook *frame)
{
	struct system_call_state *call = &thread->call;
	switch (call->number) {
	case SYS_rseq:
		return cache_options.disable_rseq ? ENOSYS : 0;
	case SYS_rt_sigaction:
		cache_upcalls->setting_action((int)call->arguments[0], (const void *)call->arguments[1]);
		return 0;
	case SYS_munmap:
		memory_before_munmap(call->arguments);
		return 0;
	case SYS_rt_sigreturn:
		if (cache_wishes.transfers)
			thread_call_freely(report_signal_return, &(struct report){ call, frame, true });
		return 0;
	case SYS_exit_group:
	case SYS_execve:
		if (cache_options.persist)
			thread_call_freely(files_save, NULL);
		return 0;
	case SYS_exit:
		if (thread->own)
			retire_own_store(thread);
		return 0;
	default:
		return 0;
	}
}

static bool is_clone(int64_t number)
{
	return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

// A child in this memory goes on from here with a block of its own, which the agent has named in %r9.
static void brief_child(struct cache_thread *thread, const struct hook *frame)
{
	struct cache_thread *child = cache_of((struct host_thread *)(frame->registers.value[R9] - GS_THREAD));
	if (child == thread)
		return;
	child->call.pc = thread->call.pc;
	child->call.number = -1;
	child->call.is_watched = true;
}

struct sequel syscall_begin(struct cache_thread *thread, struct hook *frame, struct place place)
{
	struct system_call_state *call = &thread->call;
	store_leave(thread);
	deletions_report();
	call->pc = place.pc;
	call->is_over = call->is_reported = false;
	call->is_watched = place.way == WAY_SYSCALL_WATCHED;
	read_call(call, frame);
	if (cache_wishes.system_calls)
		filter(call);
	if (call->is_watched)
		return (struct sequel){ .code = switch_watched_syscall };
	if (call->is_reported && place.way == WAY_SYSCALL) {
		struct report report = { call, frame, true };
		thread_call_freely(report_call, &report);
		if (!report.goes_ahead)
			return go_on_at(place.pc + SYSCALL_SIZE, WAY_DIRECT);
		read_call(call, frame);
	}
	int refusal = judge_own(thread, frame);
	if (refusal)
		frame->registers.value[RAX] = (uint64_t)-refusal;
	switch (refusal ? VERDICT_DONE : host.agent->before_call(frame, place.pc)) {
	case VERDICT_PASS:
		return (struct sequel){ .code = switch_syscall };
	case VERDICT_DONE:
		return conclude(thread, frame);
	case VERDICT_RESTART:
		return resume_at(thread, (struct place){ place.pc, WAY_SYSCALL_AGAIN });
	default:
		call->is_watched = true;
		if (is_clone(call->number))
			brief_child(thread, frame);
		return (struct sequel){ .code = switch_watched_syscall };
	}
}

struct sequel syscall_end(struct cache_thread *thread, struct hook *frame)
{
	if (thread->call.is_watched)
		host.agent->after_call(frame);
	return conclude(thread, frame);
}
