#include "client/instrument/frame.h"

#define RARE_FLAGS 0x40500 // alignment check, direction and trap: `sahf` does not set them

// In the context's order. `at` is the frame's distance from %rsp.
.macro each_gpr action, at, names:vararg
	.set slot, FRAME_RDI
	.irp name, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax, r8, r9, r10, r11, r12, r13, r14, r15
		.irp wanted, \names
			.ifc \name, \wanted
				\action \name, (\at + slot)
			.endif
		.endr
		.set slot, slot + 8
	.endr
.endm

.macro store name, offset
	mov %\name, \offset(%rsp)
.endm

.macro load name, offset
	mov \offset(%rsp), %\name
.endm

	.text
	.globl clean_call_enter
	.hidden clean_call_enter
	.type clean_call_enter, @function
	.p2align 4
clean_call_enter:
	lea -FRAME_RETURN(%rsp), %rsp
	each_gpr store, 0, rdi, rsi, rbp, rbx, rdx, rcx, rax, r8, r9, r10, r11, r12, r13, r14, r15
	pushf
	pop %rax
	mov %rax, FRAME_XFLAGS(%rsp)
	test $RARE_FLAGS, %eax
	jz 1f
	push $0
	popf
1:	mov %gs:FRAME_GS_PROGRAM_SP, %rax
	mov %rax, FRAME_RSP(%rsp)
	mov FRAME_RETURN(%rsp), %rax
	mov %rax, FRAME_PC(%rsp)
	movq $FRAME_CONTEXT_BYTES, (%rsp)
	movl $3, FRAME_FLAGS(%rsp) // DR_MC_INTEGER | DR_MC_CONTROL
	mov %rsp, %gs:FRAME_GS_CONTEXT
	cmpb $0, FRAME_SAVES(%rsp)
	jne .Lsave_more
.Lsaved:
	push FRAME_RETURN(%rsp)
	ret

.Lsave_more:
	mov %rsp, %rdi
	call frame_save_more
	each_gpr load, 0, rdi, rsi, rdx, rcx, r8, r9, r10, r11
	jmp .Lsaved
	.size clean_call_enter, . - clean_call_enter

	.globl clean_call_leave
	.hidden clean_call_leave
	.type clean_call_leave, @function
	.p2align 4
clean_call_leave:
	cmpb $0, 8 + FRAME_SAVES(%rsp)
	jne .Lrestore_more
.Lrestored:
	movq $0, %gs:FRAME_GS_CONTEXT
	mov 8 + FRAME_RSP(%rsp), %rax
	mov %rax, %gs:FRAME_GS_PROGRAM_SP
	mov 8 + FRAME_XFLAGS(%rsp), %ecx
	test $RARE_FLAGS, %ecx
	jnz 2f
	mov %cl, %ah
	test $8, %ch
	setnz %al
	add $0x7f, %al
	sahf
1:	each_gpr load, 8, rdi, rsi, rbp, rbx, rdx, rcx, rax, r8, r9, r10, r11, r12, r13, r14, r15
	ret
2:	push %rcx
	popf
	jmp 1b

.Lrestore_more:
	lea 8(%rsp), %rdi
	push %rax
	call frame_restore_more
	pop %rax
	jmp .Lrestored
	.size clean_call_leave, . - clean_call_leave

	.globl clean_call_widen
	.hidden clean_call_widen
	.type clean_call_widen, @function
clean_call_widen:
	.irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
		push %\name
	.endr
	lahf
	seto %al
	push %rax
	push %rbp
	mov %rsp, %rbp
	and $-16, %rsp
	mov %gs:FRAME_GS_CONTEXT, %rdi
	call frame_save_more
	leave
	pop %rax
	add $0x7f, %al
	sahf
	.irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
		pop %\name
	.endr
	ret
	.size clean_call_widen, . - clean_call_widen

	.section .note.GNU-stack, "", @progbits
