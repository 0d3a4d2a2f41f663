// The routines of translated.c.
.macro label name
	.globl \name
\name:
.endm

.macro marks
	mov $77, %ecx
	mov $77, %esi
	mov %rsp, %rdx
.endm

	.text
// Counts the carries, the overflow and the red zone's word that survive each kind of transfer.
label keeps_flags
	xor %r8d, %r8d
	mov $3, %r9d
1:	lea 3f(%rip), %rax
	stc
	call *%rax
	adc $0, %r8
	stc
	call 3f
	adc $0, %r8
	lea 2f(%rip), %rcx
	movq $100, -8(%rsp)
	mov $0x7f, %al
	add $1, %al
	jmp *%rcx
2:	seto %al
	movzbl %al, %eax
	add %rax, %r8
	add -8(%rsp), %r8
	dec %r9d
	jnz 1b
	mov %r8, %rax
3:	ret

label odd_branches
	xor %eax, %eax
	mov $5, %ecx
1:	inc %eax
	loop 1b
	jrcxz 2f
	ud2
2:	push %rax
	call 6f
	lea 3f(%rip), %rdx
	push %rdx
	ret
3:	jmp 4f + 1 // into an instruction
4:	.byte 0xb8, 0xff, 0xc0, 0xff, 0xc0
	mov %rsp, %rdx
	mov %ss, %ecx
	push %rcx
	push %rdx
	pushf
	mov %cs, %ecx
	push %rcx
	lea 5f(%rip), %rcx
	push %rcx
	iretq
5:	call *slot(%rip)
	addl $1000, total(%rip)
	add total(%rip), %eax
	ret
6:	add 8(%rsp), %rax
	ret $8
doubling:
	add %eax, %eax
	ret

label own_address
	call 1f
1:	pop %rax
	ret

label spin
	marks
label spin_start
	mov $88, %r8d
1:	call 3f
	lea 2f(%rip), %rax
	jmp *%rax
2:	addl $1, total(%rip)
	cmpq $0, (%rdi)
	je 1b
	xor %r8d, %r8d
	ret
3:	lea 4f(%rip), %rax
	call *%rax
4:	ret
label spin_end

// Counts in three registers, and returns their differences. It can run anywhere.
label keep_step
	xor %eax, %eax
	xor %ecx, %ecx
	xor %edx, %edx
	lea 2f(%rip), %rsi
1:	inc %rax
	inc %rcx
	inc %rdx
	jmp *%rsi
2:	cmpq $0, (%rdi)
	je 1b
	sub %rdx, %rax
	sub %rdx, %rcx
	or %rcx, %rax
	ret
label keep_step_end

label far_fault
	marks
label far_load
	add guarded(%rip), %eax

label call_through
	marks
label bad_call
	call *(%rdi)

label jump_through
	marks
label bad_jump
	jmp *(%rdi)

label divide_by
	marks
label divide
	div %edi

label be_illegal
	marks
label illegal
	ud2

label trap
	marks
	int3
label after_trap
	ret

label stepped
	pushf
	orl $0x100, (%rsp)
	popf
label stepped_start
	mov $2, %eax
1:	call 2f
	dec %eax
	jnz 1b
	pushf
	andl $~0x100, (%rsp)
	popf
2:	ret

// Each round is three blocks, of two, one and three instructions.
label counted
	xor %eax, %eax
	jmp counted_head
label counted_head
	add $2, %rax
	jmp 1f
1:	jmp 2f
2:	inc %rax
	dec %rdi
	jnz counted_head
	ret

label save_x87
	fld1
label last_x87
	fstp %st
	fnstenv (%rdi)
	fldenv (%rdi)
	ret

label increment_on_cpu
	lea sequence(%rip), %rax
	mov %rax, 8(%rdi)
1:	mov 4(%rdi), %ecx
	mov (%rsi,%rcx,8), %rax
	mov $20000, %edx
4:	dec %edx
	jnz 4b
	inc %rax
	mov %rax, (%rsi,%rcx,8)
2:	mov $1, %eax
	ret
	.long 0x53053053
3:	xor %eax, %eax
	ret

	.section __rseq_cs, "aw"
	.p2align 5
sequence:
	.quad 0, 1b, 2b - 1b, 3b

	.data
slot:	.quad doubling
total:	.long 0

	.bss
	.p2align 12
label guarded
	.skip 4096

	.section .note.GNU-stack, "", @progbits
