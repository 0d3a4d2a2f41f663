// The ways between the cache and the dispatcher, in switch.S.
#pragma once

#include "client/cache/store/state.h"

// The routines from here to switch_end lead into the dispatcher.
extern const char switch_start[], switch_end[];
extern const char switch_enter[], switch_missed_return[], switch_missed_jump[], switch_missed_call[];
// These go on at `target` by `resume_way`; the first after a while, in which the thread can be let out.
extern const char switch_wait[], switch_resume[];
// Each is the system call of `call.pc`, and then leads to CAUSE_SYSCALL_DONE.
extern const char switch_syscall[], switch_watched_syscall[];
// Comes to the dispatcher with these registers, as by switch_resume.
__attribute__((noreturn)) void switch_restart(const struct registers *registers, uint64_t flags);
