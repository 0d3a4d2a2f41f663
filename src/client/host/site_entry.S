// Puts the program's registers straight into a dr_mcontext_t on the thread's own stack, and takes them from there.
#include "client/host/site_entry.h"

// With the vector registers on a cache line's boundary, and the stack's top in the last word.
#define FRAME (CONTEXT_BYTES + 64)
#define SAVED_TOP (FRAME - 8)
#define AT(number) (CONTEXT_REGISTERS + 8 * (number))

.macro thunk name, handler, drop
	.globl \name
	.hidden \name
	.p2align 6
\name:
	mov %rcx, -16(%rsp)
	mov %rax, -24(%rsp)
	// Nothing here changes the flags. A thread that is idle, or is in a callback already, has no stack.
	mov SITE_SLOT+8(%rsp), %ecx
	mov sites_by_number(%rip), %rax
	mov (%rax,%rcx,8), %rax
	mov (%rax), %rcx // its actions
	jrcxz 1f
	mov %gs:SITE_STACK_TOP, %rcx
	jrcxz 1f
	jmp 2f
1:	mov -16(%rsp), %rcx
	mov -24(%rsp), %rax
	ret

2:	mov %rdi, AT(0)-FRAME(%rcx)
	mov %rsi, AT(1)-FRAME(%rcx)
	mov %rax, %rdi
	mov %rsp, %rsi
	mov %rsp, %gs:SITE_PROGRAM_SP
	lea -FRAME(%rcx), %rsp
	mov %rcx, SAVED_TOP(%rsp)
	lahf
	seto %al
	movq $0, %gs:SITE_STACK_TOP
	mov %rbp, AT(2)(%rsp)
	lea 8+\drop(%rsi), %rcx
	mov %rcx, AT(3)(%rsp)
	mov %rbx, AT(4)(%rsp)
	mov %rdx, AT(5)(%rsp)
	mov -16(%rsi), %rcx
	mov -24(%rsi), %rdx
	mov %rcx, AT(6)(%rsp)
	mov %rdx, AT(7)(%rsp)
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov %r\n, AT(\n)(%rsp)
	.endr
	movzbl %ah, %ecx
	movzbl %al, %eax
	shl $11, %eax
	lea 0x200(%rax,%rcx), %eax
	mov %rax, CONTEXT_FLAGS(%rsp)
	mov %rsp, %rsi
	call \handler

	mov SAVED_TOP(%rsp), %rcx
	mov %rcx, %gs:SITE_STACK_TOP
	mov CONTEXT_FLAGS(%rsp), %ecx
	mov %ecx, %eax
	shl $8, %eax
	shl $20, %ecx
	and $0x80000000, %ecx
	add %ecx, %ecx // overflows if that flag was set
	sahf
	.set number, 0
	.irp register, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax, r8, r9, r10, r11, r12, r13, r14, r15
	.if number != 3
	mov AT(number)(%rsp), %\register
	.endif
	.set number, number + 1
	.endr
	mov %gs:SITE_PROGRAM_SP, %rsp
	ret
.endm

	.text
	.globl site_code, site_code_end
	.hidden site_code, site_code_end, sites_by_number
site_code:
	thunk site_at_entry, site_entered, 0
	thunk site_at_instruction, site_entered, SITE_INNER_DROP
	thunk site_at_return, site_returning, 0
site_code_end:

	.section .note.GNU-stack, "", @progbits
