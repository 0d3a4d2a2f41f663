// The agent under a host of C clients, which takes the controller's place from within the process. Each has a
// table of the other's functions.
//
// A hosted thread's block has the page at %gs:0 too. While host code may call other code, the thread's
// `stack_top` is 0: signals wait, sites and hooks let the thread pass, and faults go to the host.
#pragma once

#include "protocol/controller.h"
#include "protocol/thread.h"

enum birth {
	BORN_THREAD,
	BORN_SHARER, // a process of its own in this memory
	BORN_LENT,   // such a one for which its parent waits, as after vfork
};

// All run on the thread's own stack, with the program's %fs and vector registers.
struct host_calls {
	// Code of the host's that keeps to the rule for handlers in protocol/thread.h.
	uint64_t code, code_end;
	uint64_t stack_bytes, signal_stack_bytes;
	uint32_t most_threads;

	// In the parent, before the call and, if the child is done with its block by then, after it.
	void (*child_coming)(struct thread *child, enum birth birth);
	void (*child_gone)(struct thread *child);
	void (*thread_began)(void);
	void (*thread_ending)(int status);
	void (*process_ending)(int status);
	void (*process_dying)(void); // of a signal; on the signal stack
	void (*before_fork)(void);
	void (*after_fork)(bool is_child);
	void (*before_exec)(int directory, const char *path, uint64_t environment);
	void (*exec_failed)(void);
	// Before setuid and its kin.
	void (*changing_identity)(int64_t number, const uint64_t arguments[6]);
	// The program has named who may trace it, with PR_SET_PTRACER.
	void (*ptracer_chosen)(int pid);
	// The program is about to install a seccomp filter.
	void (*confined)(void);
	// The program is about to do what the agent cannot follow, such as set %gs. Says whether the host has
	// detached.
	bool (*give_way)(enum obstacle obstacle);

	void (*code_mapped)(uint64_t address, uint64_t size, int fd, uint64_t offset);
	void (*closing)(int fd);
	void (*unmapping)(uint64_t start, uint64_t end);
	void (*resolved)(uint32_t operand, uint64_t function);
	// A call has returned to a stub, and its record is on top.
	void (*returned)(struct hook *hook, uint64_t return_address);

	// On the signal stack, with a siginfo_t and a ucontext_t. True if the signal is dealt with.
	bool (*takes_signal)(const void *info, void *context);
};

enum signal_fate {
	FATE_DELIVERED, // as the program's action says
	FATE_DEFAULT,   // as if it had no handler
	FATE_DROPPED,
};

// The code cache, in which the program's code runs at other addresses. These take a siginfo_t and a
// ucontext_t, and all but `divert` run on the signal stack.
struct translator {
	// True if the signal is the cache's own, and is dealt with.
	bool (*takes_signal)(const void *info, void *context);
	// A signal waits. True if it must go on waiting: the cache then sees to it that it is asked again.
	bool (*defers)(void *context, bool is_inside);
	// The same, for a thread that is on its own stack.
	void (*divert)(void);
	// Makes the context the program's own, unless it drops the signal.
	enum signal_fate (*shows)(void *info, void *context, bool is_blocked);
	// Makes such a context lead into the cache again.
	void (*resumes)(void *context, bool is_at_handler);
	// Before a thread is started.
	bool (*has_room_for)(uint32_t thread_total);
};

struct agent_calls {
	// Once, before any thread has a block.
	void (*start)(const struct host_calls *host);
	void (*take_signals)(uint64_t caught);
	// Has process_dying() called for all signals that end the process, and not just for faults.
	void (*watch_fatal_signals)(bool is_wanted);
	// No thread may be joined. Also puts real return addresses back, and unmaps the arenas. It keeps the
	// signals of faults.
	void (*give_back)(void);
	// For those alone, while the program runs natively.
	void (*take_faults)(void), (*give_back_faults)(void);

	// A zeroed page lies before it. NULL if there is no memory.
	struct thread *(*take_block)(void);
	void (*free_block)(struct thread *thread);
	// The calling thread does what it would at switch_entry. One that leaves keeps its %gs.
	void (*join)(struct thread *thread);
	void (*leave)(void);
	// For switch_entry.
	uint32_t (*block_number)(const struct thread *thread);
	// Whether a stopped thread with this %gs base has the agent's work under way.
	bool (*is_busy)(uint64_t gs, uint64_t pc, uint64_t sp);
	// For a thread that has joined: calls `work` as a hook would. The hook's registers are the caller's.
	void (*run_inside)(void (*work)(struct hook *hook, void *user), void *user);
	// Goes on in the program, with the vector registers as they are, after any signals that wait.
	__attribute__((noreturn)) void (*resume)(const struct registers *registers, uint64_t flags,
						 uint64_t pc);
	// Queues a siginfo_t as a fault of the program's, for when the thread is back there.
	void (*raise)(const void *info);
	__attribute__((noreturn)) void (*exit_thread)(int status);

	int64_t (*map_arena)(const struct arena_entry *wanted);
	int64_t (*adopt_arena)(const struct arena_entry *entry);
	// See COMMAND_KEEP_RETURNS.
	void (*keep_returns)(void);
	// Has the call whose record is on top, which is a plain one, end at a stub.
	void (*replace_return)(void);
	// The address itself, unless it is a stub's or a diversion's.
	uint64_t (*real_return)(uint64_t address);
	// The address itself, unless a jump has overwritten the instruction there: then its copy.
	uint64_t (*landing)(uint64_t address);
	// Whether the program's seccomp filters let the call through.
	bool (*allows)(int64_t number);
	int64_t (*write_code)(uint64_t address, const void *bytes, uint64_t size);
	// Or NULL. With `sees_all`, it is also shown the signals that would end the process.
	void (*set_translator)(const struct translator *translator, bool sees_all);
	// A translator's system call hooks, for a thread on its own stack. %rsp in the hook is the program's.
	enum verdict (*before_call)(struct hook *hook, uint64_t pc);
	void (*after_call)(struct hook *hook);
	const uint64_t *losses; // by enum loss
};

// At `hosted_entry` in the agent's header.
typedef void agent_hosted_entry(struct agent_calls *calls_ret);
