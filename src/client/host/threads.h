// The threads that have a block: the program's, and our own.
#pragma once

#include <pthread.h>

#include "client/host/core/thread.h"
#include "protocol/hosted.h"

// Calls `visit` for each of the program's threads, with none beginning or ending meanwhile.
void threads_visit(void (*visit)(struct host_thread *thread, void *user), void *user);
// Starts a thread of our own, with all signals blocked. It does not keep the process alive.
bool thread_spawn(void (*run)(void *user), void *user);
// For a new thread of ours, which may have inherited a ban on rdtsc. After a detach nothing would emulate it.
void thread_allow_counter(void);
// For a second at most.
void thread_await_end(pid_t tid);

// For the program that a private loader runs.
typedef int thread_creator(pthread_t *id_ret, const pthread_attr_t *attributes, void *(*run)(void *user),
			   void *user);
// Starts a thread of ours with the C library's function.
DR_API int stylet_create_thread(thread_creator *create, pthread_t *id_ret, const pthread_attr_t *attributes,
				void *(*run)(void *user), void *user);

typedef VECTOR(struct host_thread *) thread_list;

// These need host_lock(). A new thread is listed as the program's, or as ours.
struct host_thread *threads_add(pid_t tid, bool is_ours);
void threads_remove(struct host_thread *thread);
// Only from the list.
void threads_withdraw(struct host_thread *thread);
// Those whose clone is under way.
size_t threads_unborn(void);
// host_lock(), if possible when no thread waits for the child of a vfork. Such a thread cannot be stopped,
// and the child needs our locks to get on.
void threads_lock_without_lent(void);
struct host_thread *threads_find(pid_t tid);
size_t threads_count(bool ours);

// The calling thread.
void thread_join(struct host_thread *thread);
void thread_leave(void);
// Each runs the event if it is due.
void thread_begin(struct host_thread *thread);
void thread_end(struct host_thread *thread);

// For the agent.
void threads_child_coming(struct thread *block, enum birth birth);
void threads_child_gone(struct thread *child);
void threads_began(void);
void threads_after_fork(void);

// Before the calling thread's last system call; leaves it closed.
void thread_depart(void);
// The same for a thread of ours, which is not on its block's stack.
void thread_retire(void);
// For one that has left.
void thread_forget_self(void);
