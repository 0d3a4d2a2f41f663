// The changes of %fs and of the vector registers between the program's code and ours.
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/core/vectors.h"
#include "protocol/hosted.h"

struct vector_features vector_features;

struct host_thread *thread_current(void)
{
	struct host_thread *thread = (struct host_thread *)(host.agent ? read_gs() : 0);
	if (!thread || (uint64_t)thread == host.idle_gs)
		return NULL;
	if (host.stage == HOST_RUNNING)
		return thread;
	// While no engine has the program, a new thread inherits its parent's %gs.
	uint64_t fs = read_fs();
	return fs == thread->program_fs || fs == thread->private_fs || host.stage == HOST_ENDING ? thread
												 : NULL;
}

const void *thread_identity(void)
{
	const struct host_thread *thread = thread_current();
	if (!thread)
		return __builtin_thread_pointer();
	return thread->stand_in ? thread->stand_in : thread;
}

void thread_open(void)
{
	struct host_thread *thread = thread_current();
	if (!thread || thread->open_depth++)
		return;
	struct thread_view *view = thread_view(thread);
	uint64_t top = thread->closed_top = view->stack_top, sp = (uint64_t)__builtin_frame_address(0);
	// The program itself has called, so there is no return of a hook's to divert.
	if (top && (sp < (uint64_t)thread || sp > top))
		view->program_sp = 0;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	view->stack_top = 0;
	if (thread->private_fs) {
		thread->program_fs = read_fs();
		write_fs(thread->private_fs);
	}
}

static void do_nothing(struct hook *hook, void *user)
{
	(void)hook, (void)user;
}

void thread_close(void)
{
	struct host_thread *thread = thread_current();
	if (!thread || --thread->open_depth)
		return;
	struct thread_view *view = thread_view(thread);
	if (thread->private_fs)
		write_fs(thread->program_fs);
	view->stack_top = thread->closed_top;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	// That delivers the signals that have come meanwhile.
	uint64_t sp = (uint64_t)__builtin_frame_address(0);
	if (view->stack_top && thread->has_joined && (sp < (uint64_t)thread || sp > view->stack_top))
		host.agent->run_inside(do_nothing, NULL);
}

void thread_abandon_callback(void)
{
	struct host_thread *thread = thread_self();
	thread->context = NULL;
	thread->recovery = NULL;
	thread->lone_action = NULL;
	thread->hits += thread->hits & 1;
	while (thread->open_depth)
		thread_close();
}

void vectors_keep_around(void (*work)(void *user), void *user)
{
	dr_mcontext_t context;
	struct saved_units units;
	vectors_save(&context, &units, NEEDS_ALL, true);
	work(user);
	vectors_restore(&context, &units, NEEDS_ALL);
}

void thread_call_freely(void (*work)(void *user), void *user)
{
	dr_mcontext_t context;
	struct saved_units units;
	vectors_save(&context, &units, NEEDS_ALL, true);
	thread_open();
	work(user);
	thread_close();
	vectors_restore(&context, &units, NEEDS_ALL);
}
