#include "client/host/threads.h"

#include <signal.h>

#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/libc.h"
#include "client/host/upcalls.h"

static thread_list threads;
static size_t our_count, unborn_count, lent_count, lent_awaiters;
static const struct timespec nap = { .tv_nsec = 100000 };

static void enlist(struct host_thread *thread, pid_t tid)
{
	thread->self = thread;
	thread->tid = tid;
	thread->position = (uint32_t)threads.count;
	vector_push(&threads, thread);
	our_count += thread->is_ours;
}

struct host_thread *threads_add(pid_t tid, bool is_ours)
{
	struct thread *block = host.agent->take_block();
	if (!block)
		return NULL;
	host_part(block)->is_ours = is_ours;
	enlist(host_part(block), tid);
	return host_part(block);
}

void threads_withdraw(struct host_thread *thread)
{
	struct host_thread *last = threads.items[--threads.count];
	last->position = thread->position;
	threads.items[last->position] = last;
	our_count -= thread->is_ours;
}

void threads_remove(struct host_thread *thread)
{
	threads_withdraw(thread);
	libc_thread_destroy(thread->private_fs);
	host.agent->free_block(agent_part(thread));
}

// Threads are mostly asked for in the list's order, so a search starts where the last one ended.
struct host_thread *threads_find(pid_t tid)
{
	static size_t at;
	for (size_t left = threads.count; left--; at++) {
		at = at < threads.count ? at : 0;
		if (threads.items[at]->tid == tid)
			return threads.items[at];
	}
	return NULL;
}

size_t threads_count(bool ours)
{
	return ours ? our_count : threads.count - our_count;
}

size_t threads_unborn(void)
{
	return __atomic_load_n(&unborn_count, __ATOMIC_ACQUIRE);
}

void threads_lock_without_lent(void)
{
	enum { MOST_NAPS = 5000 };
	__atomic_fetch_add(&lent_awaiters, 1, __ATOMIC_SEQ_CST);
	for (int naps = 0;
	     naps < MOST_NAPS && !thread_self()->is_lent && __atomic_load_n(&lent_count, __ATOMIC_ACQUIRE);
	     naps++)
		RAW(nanosleep, &nap);
	host_lock();
	__atomic_fetch_sub(&lent_awaiters, 1, __ATOMIC_SEQ_CST);
}

void threads_visit(void (*visit)(struct host_thread *thread, void *user), void *user)
{
	host_lock();
	// Backwards, so that a visitor may remove the thread.
	for (size_t i = threads.count; i--;)
		if (!threads.items[i]->is_ours)
			visit(threads.items[i], user);
	host_unlock();
}

void thread_join(struct host_thread *thread)
{
	thread->program_fs = read_fs();
	host.agent->join(agent_part(thread));
	thread->has_joined = true;
}

void thread_leave(void)
{
	thread_self()->has_joined = false;
	host.agent->leave();
}

// The event may ask for the current thread, so the caller passes for it.
static void begin_other(struct host_thread *thread)
{
	struct host_thread *self = thread_self();
	struct thread_view *view = thread_view(thread);
	uint64_t fs = read_fs(), program_fs = thread->program_fs;
	thread->stand_in = thread_identity();
	thread->open_depth = 1;
	thread->closed_top = view->stack_top;
	view->stack_top = view->program_sp = 0;
	if (!host.is_private)
		thread->program_fs = fs;
	write_fs(host.is_private ? thread->private_fs : fs);
	write_gs((uint64_t)thread);
	host.upcalls->thread_begin(thread);
	write_gs((uint64_t)self);
	write_fs(fs);
	thread->program_fs = program_fs;
	view->stack_top = thread->closed_top;
	thread->open_depth = 0;
	thread->stand_in = NULL;
}

void thread_begin(struct host_thread *thread)
{
	if (thread->has_begun || thread->is_ours || host.stage == HOST_ENDING)
		return;
	thread->has_begun = true;
	if (thread == thread_self())
		host.upcalls->thread_begin(thread);
	else
		begin_other(thread);
}

void thread_end(struct host_thread *thread)
{
	if (__atomic_exchange_n(&thread->has_begun, false, __ATOMIC_ACQ_REL))
		host.upcalls->thread_end(thread);
}

static void copy_clients_state(struct host_thread *to, const struct host_thread *from)
{
	copy_plainly(to->api, from->api, sizeof(to->api));
	to->ordinal = from->ordinal;
	to->log_fd = from->log_fd;
	copy_plainly(to->raw_tls, from->raw_tls, sizeof(to->raw_tls));
}

// Not while the world is being stopped.
static void count_lent(void)
{
	while (__atomic_load_n(&lent_awaiters, __ATOMIC_ACQUIRE))
		RAW(nanosleep, &nap);
	host_lock();
	__atomic_fetch_add(&lent_count, 1, __ATOMIC_RELEASE);
	host_unlock();
}

// To clients, the child of a vfork is its parent.
void threads_child_coming(struct thread *block, enum birth birth)
{
	struct host_thread *child = host_part(block), *parent = thread_self();
	child->self = child;
	child->has_joined = true;
	child->is_sharer = birth != BORN_THREAD;
	child->is_lent = birth == BORN_LENT;
	if (!child->is_lent) {
		__atomic_fetch_add(&unborn_count, 1, __ATOMIC_RELEASE);
		return;
	}
	count_lent();
	copy_clients_state(child, parent);
	child->private_fs = parent->private_fs;
}

void threads_child_gone(struct thread *child)
{
	bool is_lent = host_part(child)->is_lent;
	if (is_lent)
		copy_clients_state(thread_self(), host_part(child));
	__atomic_fetch_sub(is_lent ? &lent_count : &unborn_count, 1, __ATOMIC_RELEASE);
}

static void arrive(void *user)
{
	struct host_thread *thread = user;
	thread->private_fs = libc_thread_create(thread->tid);
	thread_open();
	host_lock();
	enlist(thread, thread->tid);
	__atomic_fetch_sub(&unborn_count, 1, __ATOMIC_RELEASE);
	host_unlock();
	thread_begin(thread);
	thread_close();
}

void threads_began(void)
{
	struct host_thread *thread = thread_self();
	thread->tid = (pid_t)thread_view(thread)->context.tid;
	thread->program_fs = read_fs();
	if (!thread->is_lent)
		vectors_keep_around(arrive, thread);
}

void threads_after_fork(void)
{
	struct host_thread *thread = thread_self();
	threads.count = our_count = unborn_count = lent_count = lent_awaiters = 0;
	// The child of a vfork child has a copy of all.
	thread->has_begun |= thread->is_lent;
	thread->is_lent = thread->is_sharer = false;
	enlist(thread, (pid_t)thread_view(thread)->context.tid);
}

void thread_depart(void)
{
	struct host_thread *thread = thread_self();
	uint64_t private_fs = thread->private_fs;
	libc_thread_finish();
	while (thread->open_depth)
		thread_close();
	libc_thread_destroy(private_fs);
}

void thread_retire(void)
{
	const uint64_t all = UINT64_MAX;
	thread_leave();
	RAW(rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof(all));
	thread_forget_self();
}

void thread_forget_self(void)
{
	struct host_thread *thread = thread_self();
	host_lock();
	threads_withdraw(thread);
	host_unlock();
	write_gs(host.idle_gs);
	libc_thread_destroy(thread->private_fs);
	host.agent->free_block(agent_part(thread));
}
