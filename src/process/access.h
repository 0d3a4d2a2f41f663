// Whether a running process can be attached to, and if not, what the user can do about it.
#pragma once

#include "base/clock.h"
#include "process/procfs.h"

#define SHADOW_STACK_TROUBLE                                                          \
	"a shadow stack, which probes cannot work with; start it without one, as by " \
	"GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
#define FORCE_OVERRIDE_ADVICE "boot Linux with proc_mem.force_override=ptrace or always"

#define START_PATIENCE_NS (3 * NS_PER_SECOND)

// It runs a program, or is between two.
bool process_lives(pid_t pid);
bool process_is_in_exec(pid_t pid);
// After `program &`, the process is first a copy of the shell, and then half loaded. This waits until it is
// the program, or for START_PATIENCE_NS.
void process_await_start(pid_t pid);
// Its memory, to read and write; or -1.
int process_open_memory(pid_t pid, struct error *err);
// Its CPU mode, tracers, shadow stacks and seccomp filters.
bool process_check_attachable(pid_t pid, bool allow_seccomp, struct error *err);
// kernel.yama.ptrace_scope, or 0 without Yama.
int yama_scope(void);
