// What C cannot say: a system call at a known address, an exit without a stack, and a copy that survives a fault.
	.text
	.globl raw_system_call, raw_system_call_end
raw_system_call:
	mov (%rdi), %rax
	mov 16(%rdi), %rsi
	mov 24(%rdi), %rdx
	mov 32(%rdi), %r10
	mov 40(%rdi), %r8
	mov 48(%rdi), %r9
	mov 8(%rdi), %rdi
	syscall
raw_system_call_end:
	ret

	.globl free_block_and_exit
free_block_and_exit:
	movl $0, (%rdi)
	mov %esi, %edi
	mov $60, %eax
	syscall
	hlt

// The marker of protocol/thread.h: after a fault in the next instruction, go on at `recovery`.
.macro may_fault recovery
	.byte 0x0f, 0x1f, 0x84, 0x00
	.long \recovery - . - 4
.endm

	.globl safe_copy
safe_copy:
	cmp $8, %rdx
	jb 2f
1:	may_fault 4f
	mov (%rsi), %rax
	may_fault 4f
	mov %rax, (%rdi)
	add $8, %rsi
	add $8, %rdi
	sub $8, %rdx
	cmp $8, %rdx
	jae 1b
2:	sub $1, %rdx
	jb 3f
	may_fault 4f
	movzbl (%rsi,%rdx), %eax
	may_fault 4f
	mov %al, (%rdi,%rdx)
	jmp 2b
3:	mov $1, %eax
	ret
4:	xor %eax, %eax
	ret

	.section .note.GNU-stack, "", @progbits
