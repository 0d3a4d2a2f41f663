// The system calls that the agent must see.
#pragma once

#include <asm/unistd.h>
#include <stdbool.h>
#include <stdint.h>

// These matter only in a program's loader, where they show libraries coming and going.
static inline bool is_loader_call(int64_t number)
{
	return number == __NR_mmap || number == __NR_munmap;
}

// These matter only to a host, whose own thread must not keep rights that the program gives up.
static inline bool is_identity_call(int64_t number)
{
	return number == __NR_setuid || number == __NR_setgid || number == __NR_setreuid ||
	       number == __NR_setregid || number == __NR_setresuid || number == __NR_setresgid ||
	       number == __NR_setgroups;
}

static inline bool is_hooked_call(int64_t number)
{
	switch (number) {
	case __NR_rt_sigaction:
	case __NR_rt_sigprocmask:
	case __NR_rt_sigreturn:
	case __NR_sigaltstack:
	case __NR_clone:
	case __NR_clone3:
	case __NR_fork:
	case __NR_vfork:
	case __NR_execve:
	case __NR_execveat:
	case __NR_exit:
	case __NR_seccomp:
	case __NR_prctl:
	case __NR_arch_prctl:
		return true;
	default:
		return false;
	}
}
