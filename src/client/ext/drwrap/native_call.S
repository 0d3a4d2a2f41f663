// void native_call(struct native_call *call), for the structure in native.c.

#define VECTOR_COUNT 48
#define FUNCTION 56
#define VECTORS 64
#define STACK 192
#define STACK_WORDS 32

	.text
	.globl	native_call
	.hidden	native_call
	.type	native_call, @function
native_call:
	.cfi_startproc
	push	%rbx
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbx, 0
	mov	%rdi, %rbx
	sub	$8 * STACK_WORDS, %rsp
	.cfi_adjust_cfa_offset 8 * STACK_WORDS
	lea	STACK(%rbx), %rsi
	mov	%rsp, %rdi
	mov	$STACK_WORDS, %ecx
	rep movsq
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7
	movups	VECTORS + 16 * \n(%rbx), %xmm\n
	.endr
	mov	(%rbx), %rdi
	mov	8(%rbx), %rsi
	mov	16(%rbx), %rdx
	mov	24(%rbx), %rcx
	mov	32(%rbx), %r8
	mov	40(%rbx), %r9
	mov	VECTOR_COUNT(%rbx), %rax
	call	*FUNCTION(%rbx)
	mov	%rax, (%rbx)
	mov	%rdx, 8(%rbx)
	movups	%xmm0, VECTORS(%rbx)
	movups	%xmm1, VECTORS + 16(%rbx)
	add	$8 * STACK_WORDS, %rsp
	.cfi_adjust_cfa_offset -8 * STACK_WORDS
	pop	%rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
	.size	native_call, . - native_call

	.section .note.GNU-stack, "", @progbits
