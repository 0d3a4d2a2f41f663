// Takes a running program's threads in, and lets them out again.
#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "client/host/beacon.h"
#include "client/host/fault_signals.h"
#include "client/host/libc.h"
#include "client/host/recovery.h"
#include "client/host/threads.h"
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "client/patching/engine.h"
#include "process/mappings.h"
#include "process/signal_frames.h"

struct switching {
	int memory;
	bool is_joining, ok;
	struct error *err;
};

static uint64_t in_agent(uint32_t offset)
{
	return (uint64_t)host.agent_image + offset;
}

static bool send_thread(struct tracee *tracee, const struct switching *switching)
{
	struct host_thread *thread = threads_find(tracee->tid);
	if (!thread || thread->has_joined == switching->is_joining)
		return true;
	thread->has_joined = switching->is_joining;
	thread->program_fs = tracee->state.raw.fs_base;
	// The way in reads through %gs before it sets it.
	if (switching->is_joining)
		state_set_thread_base(&tracee->state, host.idle_gs);
	int64_t block =
		switching->is_joining ? (int64_t)host.agent->block_number(agent_part(thread)) : JOIN_NONE;
	return tracee_borrow(tracee, switching->memory, in_agent(host.agent_image->resume), switching->err) &&
	       tracee_send(tracee, in_agent(host.agent_image->switch_entry), (uint64_t)block,
			   (uint64_t)tracee->tid, switching->err);
}

static void switch_threads(struct stopped_process *others, void *user)
{
	struct switching *switching = user;
	switching->ok = true;
	vector_each(tracee, &others->threads)
		switching->ok &= send_thread(tracee, switching);
	switching->ok &= process_await_sent(others, in_agent(host.agent_image->switched), switching->err);
}

// The end of a handler sets the mask and the alternate stack, and may lead into replaced code, so the agent
// must see it.
static void take_frames(const struct stopped_process *others, int memory)
{
	scoped_mappings mappings = { 0 };
	signal_frame_list frames = { 0 };
	struct error ignored;
	uint64_t restorer = in_agent(host.agent_image->restorer);
	if (others->threads.count)
		proc_mappings(host.pid, &mappings, &ignored);
	vector_each(tracee, &others->threads)
		signal_frames_find(&frames, memory, &mappings, state_sp(&tracee->state));
	vector_each(frame, &frames)
		signal_frame_take(memory, frame, restorer);
	vector_free(&frames);
}

bool hold_check_gs(uint64_t base, struct error *err)
{
	struct thread_view view = { 0 };
	if (!base || base == host.idle_gs)
		return true;
	host_safe_copy(&view, (void *)(base + GS_THREAD), offsetof(struct thread_view, program_sp));
	if ((uint64_t)view.self != base + GS_THREAD)
		return fail(err, "it uses the %%gs register itself, which Stylet needs");
	// An agent's idle block, or one of ours that the thread has inherited.
	return !view.services ||
	       (host.agent && (uint64_t)view.services - in_agent(0) < host.agent_image->total_bytes) ||
	       fail(err, "it is already probed by another Stylet; `stylet ps` names that");
}

static void note_if_gone(struct host_thread *thread, void *user)
{
	const struct stopped_process *others = user;
	bool is_there = thread == thread_self();
	vector_each(tracee, &others->threads)
		is_there |= tracee->tid == thread->tid;
	if (is_there)
		return;
	thread_end(thread);
	threads_remove(thread);
}

static bool give_blocks(struct stopped_process *others, struct error *err)
{
	vector_each(tracee, &others->threads)
		if (!hold_check_gs(state_thread_base(&tracee->state), err))
			return false;
	threads_visit(note_if_gone, others);
	pid_list unlisted = { 0 };
	vector_each(tracee, &others->threads)
		if (!threads_find(tracee->tid))
			vector_push(&unlisted, tracee->tid);
	bool ok = true;
	for (size_t i = 0; ok && i < unlisted.count; i++) {
		struct host_thread *thread = threads_add(unlisted.items[i], false);
		if (thread)
			thread->private_fs = libc_thread_create(unlisted.items[i]);
		ok = thread;
	}
	vector_free(&unlisted);
	return ok ||
	       fail(err, "there is too little memory for its threads, or they are over vm.max_map_count / 8");
}

static void begin_thread(struct host_thread *thread, void *user)
{
	(void)user;
	thread_begin(thread);
}

static void take_in(struct stopped_process *others, void *user)
{
	(void)user;
	host.engine->take_in(others);
}

static bool start_engine(struct error *err)
{
	if (!host.engine->start(err))
		return false;
	for (size_t i = 0; i < modules_count(); i++)
		if (!modules_at(i)->is_private)
			host.engine->module_loaded(modules_at(i));
	sites_arm_all();
	return host.engine->commit(err);
}

static bool take_stopped(struct stopped_process *others, struct error *err)
{
	scoped_fd memory = others->threads.count ? proc_open(host.pid, "mem", O_RDWR) : -1;
	struct switching switching = { memory, true, false, err };
	// A thread may be passing through the agent to a handler of the program's.
	if (others->threads.count)
		world_settle();
	if (!give_blocks(others, err))
		return false;
	fault_signals_keep(host.has_run ? UINT64_MAX : 0);
	// The code cache sees the program's own restorer, and could not translate the agent's.
	if (host.engine == &patch_engine)
		take_frames(others, memory);
	world_do(switch_threads, &switching);
	if (!switching.ok) {
		struct error ignored;
		world_do(switch_threads, &(struct switching){ memory, false, false, &ignored });
		return false;
	}
	host.stage = HOST_RUNNING;
	threads_visit(begin_thread, NULL);
	if (!sites_commit(err))
		host_tell(SEVERITY_ERROR, "%s", err->message);
	world_do(take_in, NULL);
	return true;
}

bool hold_take(struct error *err)
{
	host_lock();
	struct stopped_process *others = start_engine(err) ? world_begin(err) : NULL;
	bool ok = others && take_stopped(others, err);
	if (others)
		world_end();
	if (ok) {
		beacon_raise(detach_errand);
		// The first process of a namespace does not die of signals that it has no handler for.
		host.agent->watch_fatal_signals((events_want_exit() || events_want_thread_end()) &&
						host.pid != 1);
	} else {
		host.engine->stop();
		host.agent->give_back();
		fault_signals_let_go();
	}
	host_unlock();
	return ok;
}

static void let_out(struct stopped_process *others, void *user)
{
	*(bool *)user = host.engine->let_out(others);
}

static bool let_stopped_go(struct stopped_process *others, struct error *err)
{
	scoped_fd memory = others->threads.count ? proc_open(host.pid, "mem", O_RDWR) : -1;
	bool are_out = false;
	world_do(let_out, &are_out);
	if (!are_out)
		return false;
	world_do(switch_threads, &(struct switching){ memory, false, false, err });
	host.stage = HOST_READY;
	host.agent->watch_fatal_signals(false);
	host.engine->stop();
	host.agent->give_back();
	// A seccomp filter may forbid the system call that copies without them.
	if (!host.is_confined)
		fault_signals_let_go();
	beacon_lower();
	return true;
}

bool hold_let_go(struct error *err)
{
	// With thousands of threads, one try can take all of that time.
	int64_t deadline = monotonic_ns() + 5 * NS_PER_SECOND;
	for (int tries = 0; tries < 4 || monotonic_ns() < deadline; tries++, sleep_ns(NS_PER_MS)) {
		bool is_settled;
		struct stopped_process *others = world_begin_settled(true, &is_settled, err);
		if (!others)
			return false;
		bool ok = host.stage != HOST_RUNNING || (is_settled && let_stopped_go(others, err));
		world_resume();
		if (ok)
			return true;
	}
	return fail(err, "a thread does not come out of a client's callback");
}
