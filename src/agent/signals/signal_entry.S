// The ways into and out of signal handling.
#include "agent/core/offsets.h"

#define GS(field) %gs:THREAD_AT_GS + field

	.text
	.globl signal_entry, divert_target, divert_switched, signal_leave, leave_start, leave_end, leave_retry
	.globl agent_restorer, signal_return, return_start, return_end, return_declined

signal_entry:
	jmp signal_arrived

// A diverted handler returns here, and finds no site number.
divert_target:
	.byte 0x0f, 0x1f, 0x80, 0xff, 0xff, 0xff, 0xff // nopl -1(%rax)
	mov %rsp, GS(THREAD_PROGRAM_SP)
	mov GS(THREAD_SIGNAL_TOP), %rsp
divert_switched:
	push %rax // the return slot's place in a struct hook
	pushf
	.irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax
	push %\register
	.endr
	cld
	mov GS(THREAD_SELF), %rdi
	mov %rsp, %rsi
	call signal_diverted

	.globl hosted_resume
hosted_resume:
	mov GS(THREAD_SIGNAL_TOP), %rsp
	call hosted_resume_switched

// iretq changes the stack and the code at once, so this is all on the signal stack up to the end. A signal that
// comes after the last look at the queue sends it to leave_retry.
signal_leave:
	push %rdi
	mov %ss, %eax
	push %rax
	push UC_RSP(%rdi)
	push UC_FLAGS(%rdi)
	movzwl UC_CS(%rdi), %eax
	push %rax
	push UC_RIP(%rdi)
leave_start:
	cmp (%rsi), %rdx
	jne leave_retry
	mov UC_FPSTATE(%rdi), %rcx
	jrcxz 2f
	cmpl $FP_HAS_XSAVE, FP_MAGIC(%rcx)
	jne 1f
	mov FP_FEATURES(%rcx), %eax
	mov FP_FEATURES+4(%rcx), %edx
	xrstor64 (%rcx)
	jmp 3f
1:	fxrstor64 (%rcx)
	jmp 3f
2:	fninit
	ldmxcsr default_mxcsr(%rip)
3:	.set at, UC_R8
	.irp register, r8, r9, r10, r11, r12, r13, r14, r15
	mov at(%rdi), %\register
	.set at, at + 8
	.endr
	mov UC_RSI(%rdi), %rsi
	mov UC_RBP(%rdi), %rbp
	mov UC_RBX(%rdi), %rbx
	mov UC_RDX(%rdi), %rdx
	mov UC_RAX(%rdi), %rax
	mov UC_RCX(%rdi), %rcx
	mov UC_RDI(%rdi), %rdi
	iretq
leave_end:
leave_retry:
	mov 40(%rsp), %rdi
	and $-16, %rsp
	call signal_settle

// A signal that comes after the look at the queue sends this to return_declined.
signal_return:
	mov %rsi, %rdx
	mov %rdi, %rsi
	sub $UC_BYTES, %rsp
	mov %rsp, %rdi
	mov $UC_BYTES / 8, %ecx
	cld
	rep movsq
	mov $15, %eax
return_start:
	cmpq $0, (%rdx)
	jne return_declined
	syscall
return_end:
return_declined:
	add $UC_BYTES, %rsp
	ret

// DW_OP_breg7 and an offset in two bytes: a place in the struct ucontext at %rsp.
#define IN_CONTEXT(offset) 0x77, ((offset) & 0x7f) | 0x80, (offset) >> 7

.macro saved_at column, offset
	.cfi_escape 0x10, \column, 3, IN_CONTEXT(\offset) // DW_CFA_expression
.endm

// Where a handler returns if the program's own restorer is not hooked. Unwinders look one byte back.
	.cfi_startproc simple
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, IN_CONTEXT(UC_RSP), 0x06 // DW_CFA_def_cfa_expression ... DW_OP_deref
	saved_at 0, UC_RAX
	saved_at 1, UC_RDX
	saved_at 2, UC_RCX
	saved_at 3, UC_RBX
	saved_at 4, UC_RSI
	saved_at 5, UC_RDI
	saved_at 6, UC_RBP
	saved_at 7, UC_RSP
	.irp column, 8, 9, 10, 11, 12, 13, 14, 15
	saved_at \column, (UC_R8+8*(\column-8))
	.endr
	saved_at 16, UC_RIP
	nop
agent_restorer:
	call enter_signal_return
	jrcxz 1f
	jmp agent_restorer
1:	mov $15, %eax
	syscall
	hlt
	.cfi_endproc

	.p2align 2
default_mxcsr:
	.long 0x1f80

	.section .note.GNU-stack, "", @progbits
