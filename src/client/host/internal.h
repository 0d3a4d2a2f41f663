// What the files of this folder share.
#pragma once

#include "client/boot/boot.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/host/engine.h"
#include "protocol/hosted.h"

#pragma GCC visibility push(hidden)

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
// All but the signals of faults, which the agent keeps unblocked.
#define ASYNCHRONOUS_SIGNALS                                                                     \
	(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGILL) | \
	   SIGNAL_BIT(SIGFPE)))

// Unlike memcpy(), it leaves the vector registers alone.
static inline void copy_plainly(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline uint64_t read_fs(void)
{
	uint64_t base;
	__asm__ volatile("rdfsbase %0" : "=r"(base));
	return base;
}

static inline uint64_t read_gs(void)
{
	uint64_t base;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

static inline void write_fs(uint64_t base)
{
	__asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
}

static inline void write_gs(uint64_t base)
{
	__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

static inline struct thread *agent_part(struct host_thread *thread)
{
	return (struct thread *)(thread + 1);
}

static inline struct host_thread *host_part(struct thread *thread)
{
	return (struct host_thread *)thread - 1;
}

// agent_link.c

// Maps the agent, once.
bool agent_link(struct error *err);
// What -stack_size asks for, and room for the host's own work.
uint64_t host_stack_bytes(void);

// beacon.c

void beacon_raise(void);
void beacon_lower(void);
// Tells a later host which mappings were this one's.
void beacon_leave_former(void);

typedef VECTOR(struct address_range) address_ranges;

// Appends the code of this host and of former ones.
void beacon_list_private(const mapping_list *mappings, address_ranges *ranges);

// clients.c

bool clients_are_linked(void);
bool clients_load(struct error *err);
void clients_start(void);
// Runs their libraries' destructors, and flushes their streams.
void clients_finish(void);
void clients_unload(void);

// ending.c

// With the program's threads let out, or about to end.
void host_run_exit_events(void);
// After them, so that a new host can be set up.
void host_forget_clients(void);
void ending_after_fork(void);
void ending_of_thread(int status);
void ending_of_process(int status);
void ending_by_signal(void);
__attribute__((noreturn)) void detach_errand(struct boot_reply *reply);
void host_await_release(const struct boot_reply *reply);
bool detach_for(enum obstacle obstacle);

// following.c

void following_before_fork(void);
void following_after_fork(bool is_child);
void following_before_exec(int directory, const char *path, uint64_t environment);
void following_exec_failed(void);
// Needs host_lock(). A thread can have one tracer, and a helper must not outlast an exec, so this waits for
// another thread's to succeed or fail.
void following_await_exec(void);

// heap.c

// Keeps other threads out of the heap.
void heap_hold(void);
void heap_release(void);

// holding.c

// Takes in all of the program's threads, or lets them out. The calling thread sees to itself.
bool hold_take(struct error *err);
bool hold_let_go(struct error *err);
// Whether a thread with this %gs base can be taken in.
bool hold_check_gs(uint64_t base, struct error *err);

// libc_streams.c

bool libc_streams_prepare(struct error *err);
void libc_streams_flush(void);
// Unlocks those that the thread has locked.
void libc_streams_abandon(const struct host_thread *thread);
// For when the thread that has locked their list may never run again.
void libc_streams_reset_list(void);
void libc_streams_after_fork(void);

// libc_threads.c

// Stores the address of one of the private C library's symbols.
bool libc_find(void *slot, const char *name, struct error *err);
bool libc_threads_prepare(struct error *err);
// A control block of the private C library, for a thread that it did not start; or 0. These work with any
// %fs.
uint64_t libc_thread_create(pid_t tid);
void libc_thread_destroy(uint64_t block);
// On the thread itself.
void libc_thread_finish(void);
void libc_threads_after_fork(void);

// modules.c

// Brings the list up to date with the memory map.
void modules_survey(void);
// Runs the events for those that are new.
void modules_announce(void);
void modules_code_mapped(uint64_t address, uint64_t size, int fd, uint64_t offset);
void modules_closing(int fd);
void modules_unmapping(uint64_t start, uint64_t end);
bool modules_is_relocated(const struct loaded_module *module);
void modules_forget(void);

// nudges.c

bool nudges_take_foreign(const void *info);
// Has the listening thread make the same system call.
void nudges_change_identity(int64_t number, const uint64_t arguments[6]);
void nudges_after_fork(void);
void nudges_stop(void);

// opening.c

void vectors_keep_around(void (*work)(void *user), void *user);

// recovery.c

struct recovery {
	void *place[5]; // of __builtin_setjmp()
	struct recovery *outer;
	uint32_t open_depth;
};

// __builtin_setjmp() follows.
static inline void recovery_enter(struct host_thread *thread, struct recovery *recovery)
{
	recovery->outer = thread->recovery;
	recovery->open_depth = thread->open_depth;
	thread->recovery = recovery;
}

static inline void recovery_leave(struct host_thread *thread, const struct recovery *recovery)
{
	thread->recovery = recovery->outer;
}

// After a fault in an action, frees the locks that the calling thread has taken in that hit.
void recovery_free_locks(void);
bool recovery_takes_signal(const void *info, void *context);

// sites.c

void sites_prepare(void);
// Commits wait for the last of these to end.
void sites_hold_commits(void);
void sites_release_commits(void);
// For an engine that has just started.
void sites_arm_all(void);
void sites_unload(const struct loaded_module *module);
void sites_remove_all(void);
// Needs host_lock(). Meanwhile, hits run no action.
void sites_pause(bool is_paused);

extern struct site **sites_by_number;
// Removals up to this one hold for hits under way too.
extern uint64_t sites_firm_removals;
extern uint32_t sites_awaiters;
extern bool sites_are_shut; // not even calls in flight are acted on

// site_hits.c

void sites_returned_to_stub(struct hook *hook, uint64_t return_address);

// start.c

// Reads the settings and links the agent.
bool host_prepare(const char *settings_text, struct error *err);
// On a thread that has joined and is open: loads and starts the clients, and chooses the engine.
bool host_set_up(struct error *err);
// For a thread that has joined: runs `work` on its own stack, open.
void host_run_inside(void (*work)(void *user), void *user);
// The same for one that another process has started. False if there is no memory.
bool host_run_as_ours(void (*work)(void *user), void *user);
__attribute__((noreturn)) void host_reply(struct boot_reply *reply, bool ok, const struct error *err);

// threads.c

typedef VECTOR(struct host_thread *) thread_list;

// Unique among live threads, and the same in the helper that stops the world.
const void *thread_identity(void);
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
void threads_visit_all(void (*visit)(struct host_thread *thread, void *user), void *user);
// The calling thread.
void thread_join(struct host_thread *thread);
void thread_leave(void);
// Each runs the event if it is due.
void thread_begin(struct host_thread *thread);
void thread_end(struct host_thread *thread);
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

// world.c

// Tries for a second to stop them all outside our code. If the clients are about to end, threads that spend
// their time in callbacks are kept from new ones. Unless NULL is returned, host_lock() is held.
struct stopped_process *world_begin_settled(bool is_for_end, bool *is_settled_ret, struct error *err);

#pragma GCC visibility pop
