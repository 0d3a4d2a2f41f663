#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "orders.h"

// Installs a seccomp filter that has one answer for the listed system calls, and another for the rest.
static inline void filter(const int *numbers, size_t count, unsigned if_listed, unsigned otherwise)
{
	struct sock_filter steps[64] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0) }, *step = steps + 1;
	for (size_t i = 0; i < count; i++) {
		*step++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)numbers[i], 0, 1);
		*step++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, if_listed);
	}
	*step++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
	struct sock_fprog program = { (unsigned short)(step - steps), steps };
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}
