// Callbacks, each with what it needs. They are analysed and never run. %rdi points to the context.

#define XMM 1
#define CONTEXT 2
#define FLOAT 4
#define WIDE 8
#define LIBC 16
#define ALL 31
#define XDI 16
#define PC 152
#define SIMD 208

	.macro	shape name, needs
	.pushsection .rodata
8:	.asciz	"\name"
	.section .data.rel.ro
	.quad	8b, \name, \needs
	.popsection
	.globl	\name
	.hidden	\name
\name:
	.endm

	.section .data.rel.ro
	.balign	8
	.globl	shapes
shapes:
	.text
	shape	counts, 0
	endbr64
	test	%esi, %esi
	je	1f
	incq	counter(%rip)
1:	xor	%eax, %eax
	ret
	shape	moves, 0
	mov	%rsi, %r8
	ret
	shape	loops, 0
1:	dec	%esi
	jne	1b
	ret
	shape	reads_registers, 0
	mov	PC(%rdi), %rdi
	mov	%rdi, 1000(%rdi)
	ret
	shape	reads_vector, XMM
	mov	SIMD(%rdi), %rax
	ret
	shape	writes_through_copy, CONTEXT
	mov	%rdi, %rbx
	xor	%edi, %edi
	call	saves_rbx
	incq	XDI(%rbx)
	ret
	shape	saves_rbx, 0
	push	%rbx
	mov	%rsi, %rbx
	pop	%rbx
	ret
	shape	passes_it_on, CONTEXT
	mov	%rdi, %rsi
	xor	%edi, %edi
	call	1f
	ret
1:	movb	$0, XDI(%rsi)
	ret
	shape	holds_it_on_one_path, CONTEXT
	test	%esi, %esi
	je	1f
	mov	%rdi, %rdx
1:	movq	$0, XDI(%rdx)
	xor	%edx, %edx
	ret
	shape	may_keep_it, CONTEXT
	cmove	%rsi, %rdi
	movq	$0, XDI(%rdi)
	ret
	shape	stores_it, XMM | CONTEXT
	mov	%rdi, -8(%rsp)
	ret
	shape	is_unoptimised, 0
	push	%rbp
	mov	%rsp, %rbp
	mov	%rdi, -24(%rbp)
	lea	-16(%rbp), %rsi
	mov	-24(%rbp), %rax
	mov	XDI(%rax), %rax
	pop	%rbp
	ret
	shape	writes_unoptimised, CONTEXT
	mov	%rsp, %rbp
	mov	%rdi, -24(%rbp)
	mov	-24(%rbp), %rcx
	incq	XDI(%rcx)
	ret
	shape	keeps_it_in_an_object, XMM | CONTEXT
	mov	%rsp, %rbp
	mov	%rdi, -24(%rbp)
	lea	-32(%rbp), %rsi
	ret
	shape	stores_it_through_rbp, XMM | CONTEXT
	mov	%rsi, %rbp
	mov	%rdi, -24(%rbp)
	ret
	shape	takes_an_address, XMM | CONTEXT
	lea	XDI(%rdi), %rcx
	ret
	shape	indexes_it, XMM | CONTEXT
	mov	(%rdi, %rsi, 8), %rax
	ret
	shape	gets_it_back, XMM | CONTEXT
	call	1f
	ret
1:	mov	%rdi, %rax
	ret
	shape	copies_a_string, XMM | CONTEXT
	rep movsb
	ret
	shape	gives_it_to_the_kernel, XMM | CONTEXT
	syscall
	ret
	shape	reads_the_clock, 0
	pause
	lfence
	rdtsc
	rdtscp
	lock xadd %rax, (%rsi)
	ret
	shape	moves_vectors, XMM
	xorps	%xmm0, %xmm0
	paddq	%xmm1, %xmm0
	movups	%xmm0, (%rsi)
	ret
	shape	divides, XMM | FLOAT
	divsd	%xmm1, %xmm0
	ret
	shape	converts, FLOAT
	cvttsd2si (%rsi), %eax
	ret
	shape	clears_upper_half, XMM | WIDE
	vpxor	%xmm0, %xmm0, %xmm0
	ret
	shape	clears_upper_halves, XMM | WIDE
	vzeroupper
	ret
	shape	uses_x87, ALL
	fld1
	ret
	shape	sets_rounding, ALL
	ldmxcsr	(%rsi)
	ret
	shape	restores_state, ALL
	xrstor	(%rsi)
	ret
	shape	reads_thread_data, LIBC
	mov	%fs:0x28, %rax
	ret
	shape	calls_through_plt, 0
	xor	%edi, %edi
	call	getppid@PLT
	ret
	shape	calls_through_got, 0
	xor	%edi, %edi
	jmp	*getppid@GOTPCREL(%rip)
	shape	calls_a_variable, ALL
	call	*pointer(%rip)
	ret
	shape	calls_a_register, ALL
	call	*%rsi
	ret
	shape	jumps_into_data, ALL
	jmp	counter
	shape	meets_a_dead_end, 0
	call	dead_end
	fld1
	shape	calls_a_known_function, CONTEXT
	call	vouched
	ret
	shape	is_too_long, ALL
	.rept	3000
	nop
	.endr
	ret

	.globl	dead_end, vouched
	.hidden	dead_end, vouched
dead_end:
	fld1
vouched:
	jmp	*%rax

	.section .data.rel.ro
	.quad	0

	.data
counter:
	.quad	0
pointer:
	.quad	moves

	.section .note.GNU-stack, "", @progbits
