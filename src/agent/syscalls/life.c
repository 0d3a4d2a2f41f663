#include "agent/syscalls/life.h"

#include "agent/core/hooks.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/watch/watch.h"

static const struct module_notes *program;
static bool speaks_for_former; // only while a new program has its one thread

void life_watch(const struct module_notes *notes)
{
	program = notes;
	if (notes)
		syscall_filter[__NR_exit_group] = 1;
}

const char *life_former_name(void)
{
	return speaks_for_former ? program->former_name : NULL;
}

static void fire(struct thread *thread, enum life_event event)
{
	const struct life_probe *probes = life_probes_of(program);
	for (uint32_t i = 0; i < program->life_probe_count; i++) {
		if (probes[i].event != event || !gate_pass(thread))
			continue;
		((handler_body *)(uint64_t)script_part(probes[i].body))(&(struct registers){ 0 }, NULL,
									probes[i].site);
		gate_leave(thread);
	}
}

void life_begin(struct thread *thread)
{
	const struct script_context *context = &thread->view.context;
	thread->has_ended = false;
	if (program)
		fire(thread, context->tid == context->pid ? LIFE_PROCESS_BEGIN : LIFE_THREAD_BEGIN);
}

static void begin(struct thread *thread)
{
	watch_begin(thread);
	if (!program)
		return;
	if (program->former_name[0]) {
		speaks_for_former = true;
		fire(thread, LIFE_FORMER_END);
		speaks_for_former = false;
	}
	life_begin(thread);
}

void hook_begin(struct thread *thread, struct hook *hook)
{
	(void)hook;
	if (is_idle(thread))
		return;
	__atomic_fetch_add(&agent.beginners, 1, __ATOMIC_RELAXED);
	begin(thread);
	__atomic_fetch_sub(&agent.beginners, 1, __ATOMIC_RELAXED);
}

// The handlers run on `thread`, under the other's id.
static void end(struct thread *thread, struct thread *ending)
{
	struct script_context *context = &thread->view.context;
	int64_t own_tid = context->tid, tid = ending->view.context.tid;
	if (!tid || __atomic_exchange_n(&ending->has_ended, true, __ATOMIC_ACQ_REL))
		return;
	context->tid = tid;
	fire(thread, tid == context->pid ? LIFE_PROCESS_END : LIFE_THREAD_END);
	context->tid = own_tid;
}

void life_end(struct thread *thread)
{
	if (program)
		end(thread, thread);
}

void life_end_all(struct thread *thread)
{
	int64_t pid = thread->view.context.pid;
	for (int is_first = 0; program && is_first < 2; is_first++) {
		for (uint32_t i = 0; i < agent.block_count; i++) {
			if (!__atomic_load_n(&agent.block_taken[i], __ATOMIC_ACQUIRE))
				continue;
			struct thread *other = &agent_blocks[i]->head.thread;
			if (other->view.context.pid == pid && (other->view.context.tid == pid) == is_first)
				end(thread, other);
		}
	}
}
