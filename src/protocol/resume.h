// How a thread gets back to the program by itself after work that the controller gave it, even if the
// controller dies meanwhile: it ends in the resume code, with %rsp on a resume frame.
#pragma once

// The code restores the signal mask, pops the registers and returns over the red zone. Its system call is
// where the controller, if alive, takes the thread back.
#define RESUME_CODE                                                         \
	0xb8, 0x0e, 0, 0, 0,               /* mov $rt_sigprocmask, %eax */  \
		0xbf, 0x02, 0, 0, 0,       /* mov $SIG_SETMASK, %edi */     \
		0x48, 0x89, 0xe6,          /* mov %rsp, %rsi */             \
		0x31, 0xd2,                /* xor %edx, %edx */             \
		0x41, 0xba, 0x08, 0, 0, 0, /* mov $8, %r10d */              \
		0x0f, 0x05,                /* syscall */                    \
		0x58,                      /* pop %rax, to drop the mask */ \
		0x58, 0x59, 0x5a, 0x5b,    /* pop %rax, %rcx, %rdx, %rbx */ \
		0x5e, 0x5f,                /* pop %rsi, %rdi */             \
		0x41, 0x58, 0x41, 0x59,    /* pop %r8, %r9 */               \
		0x41, 0x5a, 0x41, 0x5b,    /* pop %r10, %r11 */             \
		0x9d,                      /* popf */                       \
		0xc2, 0x80, 0x00           /* ret $128 */
#define RESUME_AFTER_SYSCALL 23

#ifndef __ASSEMBLER__
#include <stdint.h>

// Lies directly below the red zone.
struct resume_frame {
	uint64_t signal_mask;
	uint64_t rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11, flags, rip;
};
#endif
