// The ways between the cache and the dispatcher. The program's stack is left alone.
#include "client/cache/store/offsets.h"

#define HOOK_RSP 32 // in struct hook

	.text
	.irp name, start, end, enter, missed_return, missed_jump, missed_call, wait, resume, syscall, watched_syscall, restart
	.globl switch_\name
	.hidden switch_\name
	.endr

	.p2align 6
switch_start:

// Where the `ret` went tells which table it used.
switch_missed_return:
	.rept RETURN_TABLES - 1
	nop
	.endr
	mov -8(%rsp), %rcx
	mov %rcx, %gs:AT_SPILL
	pop %rcx
	pop %gs:AT_TARGET
	movl $CAUSE_RETURN, %gs:AT_CAUSE
	jmp switch_enter

switch_missed_jump:
	mov %gs:AT_SPILL, %rcx
	movl $CAUSE_JUMP, %gs:AT_CAUSE
	jmp switch_enter

switch_missed_call:
	lea 8(%rsp), %rsp
	mov %gs:AT_SPILL, %rcx
	movl $CAUSE_CALL, %gs:AT_CAUSE
	jmp switch_enter

switch_wait:
	.rept 1000
	pause
	.endr
switch_resume:
	movl $CAUSE_RESUME, %gs:AT_CAUSE
	jmp switch_enter

// A child, whose result is 0, has its block in %r9.
switch_watched_syscall:
	syscall
	mov %rax, %rcx
	jrcxz 1f
	jmp 2f
1:	lea -AT_AGENT(%r9), %rcx
	wrgsbase %rcx
	jmp 2f

switch_syscall:
	syscall
2:	movl $CAUSE_SYSCALL_DONE, %gs:AT_CAUSE

switch_enter:
	mov %rsp, %gs:AT_PROGRAM_SP
	mov %gs:AT_STACK_TOP, %rsp
switch_end:
	push $0 // the return slot
	pushf
	.irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp
	push %\register
	.endr
	push %gs:AT_PROGRAM_SP
	.irp register, rbx, rdx, rcx, rax
	push %\register
	.endr
.Ldispatch:
	cld
	mov %rsp, %rdi
	call cache_dispatch
	mov %rax, %gs:AT_NEXT
	mov HOOK_RSP(%rsp), %rax
	mov %rax, %gs:AT_PROGRAM_SP
	.irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	pop %\register
	.endr
	popf
	mov %gs:AT_WAY_BACK, %rsp
	mov (%rsp), %rsp
	jmp *%gs:AT_NEXT

// The registers may lie on the very stack that is being emptied, so the last is moved first.
switch_restart:
	movl $CAUSE_RESUME, %gs:AT_CAUSE
	mov %gs:AT_STACK_TOP, %rsp
	push $0
	push %rsi
	mov $16, %ecx
1:	push -8(%rdi,%rcx,8)
	dec %ecx
	jnz 1b
	jmp .Ldispatch

	.section .note.GNU-stack, "", @progbits
