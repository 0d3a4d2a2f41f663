// Whether a running process can be attached to, and if not, what the user can do about it.
#pragma once

#include "process/procfs.h"

#define SHADOW_STACK_TROUBLE                                                          \
	"a shadow stack, which probes cannot work with; start it without one, as by " \
	"GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
#define FORCE_OVERRIDE_ADVICE "boot Linux with proc_mem.force_override=ptrace or always"

// Its memory, to read and write; or -1.
int process_open_memory(pid_t pid, struct error *err);
// Its CPU mode, tracers, shadow stacks and seccomp filters.
bool process_check_attachable(pid_t pid, bool allow_seccomp, struct error *err);
// kernel.yama.ptrace_scope, or 0 without Yama.
int yama_scope(void);
