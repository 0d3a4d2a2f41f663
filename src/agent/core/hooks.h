// The C halves of the hooks in entry.S. See `enum agent_hook` for what each is for.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

void hook_syscall(struct thread *thread, struct hook *hook);
void hook_after_syscall(struct thread *thread, struct hook *hook);
void hook_replace_return(struct thread *thread, struct hook *hook);
void hook_stub_return(struct thread *thread, struct hook *hook);
void hook_show_return(struct thread *thread, struct hook *hook);
void hook_hide_return(struct thread *thread, struct hook *hook);
void hook_resolved(struct thread *thread, struct hook *hook);
void hook_find_object(struct thread *thread, struct hook *hook);
void hook_iterate_objects(struct thread *thread, struct hook *hook);
void hook_event_slowly(struct thread *thread, struct hook *hook);
void hook_signal_return(struct thread *thread, struct hook *hook);
__attribute__((noreturn)) void hook_thread_exit(struct thread *thread, int status);
void hook_end_preemption(struct thread *thread, struct hook *hook);
void hook_begin(struct thread *thread, struct hook *hook);
void hook_hosted(struct thread *thread, struct hook *hook);
void command_from_controller(void);

// See protocol/hosted.h.
agent_hosted_entry hosted_entry;
void enter_hosted(void (*work)(struct hook *hook, void *user), void *user);
__attribute__((noreturn)) void hosted_resume(const struct registers *registers, uint64_t flags, uint64_t pc);
__attribute__((noreturn)) void hosted_resume_switched(const struct registers *registers, uint64_t flags,
						      uint64_t pc);

// For a system call that a hook has made, or stood in for.
static inline enum verdict finish(struct hook *hook, int64_t result)
{
	hook->registers.value[RAX] = (uint64_t)result;
	return VERDICT_DONE;
}

// The arguments of the sigaltstack call that completes a thread's joining or leaving.
struct stack_change {
	const stack_t *next;
	stack_t *previous;
};

// `mask` is the signal mask that the thread will resume with.
struct stack_change thread_switch(int64_t block, int64_t tid, struct thread *thread, uint64_t *mask);

// Nonzero for the low byte of each system call that hook_syscall() wants.
extern uint8_t syscall_filter[256];

#pragma GCC visibility pop
