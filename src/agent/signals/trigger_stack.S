// A handler needs the thread's own stack, and once %rsp is there, the next signal starts at the top of the
// signal stack again. So what lies on that is taken along, and put back.
#include "agent/core/offsets.h"

#define GS(field) %gs:THREAD_AT_GS + field

	.text
	.globl run_on_own_stack
run_on_own_stack:
	push %rbx
	push %rbp
	push %r12
	mov %rsp, %rbx
	mov GS(THREAD_SIGNAL_TOP), %r12
	sub %rsp, %r12
	mov GS(THREAD_STACK_TOP), %rbp
	sub %r12, %rbp
	mov %rdi, %r8
	mov %rsi, %r9
	mov %rbx, %rsi
	mov %rbp, %rdi
	mov %r12, %rcx
	rep movsb
	// A signal that comes now diverts a slot that is never used.
	lea -16(%rbp), %rax
	movq $0, (%rax)
	mov %rax, GS(THREAD_PROGRAM_SP)
	mov %rax, %rsp
	mov %rbp, %rax
	sub %rbx, %rax
	lea (%r8,%rax), %rdi
	lea (%r9,%rax), %rsi
	call *%rdx
	mov %rbx, %rsp
	mov %rbp, %rsi
	mov %rbx, %rdi
	mov %r12, %rcx
	rep movsb
	pop %r12
	pop %rbp
	pop %rbx
	ret

	.section .note.GNU-stack, "", @progbits
