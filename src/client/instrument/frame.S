#include "client/instrument/frame.h"

#define DEFAULT_MXCSR 0x1f80
#define MXCSR_CONTROL 0xffc0
#define X87_TOP 0x3800
#define RARE_FLAGS 0x40500 // alignment check, direction and trap: `sahf` does not set them

// In the context's order. `at` is the frame's distance from %rsp.
.macro each_gpr action, at, names:vararg
	.set slot, FRAME_RDI
	.irp name, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax, r8, r9, r10, r11, r12, r13, r14, r15
		.irp wanted, \names
			.ifc \name, \wanted
				\action mov, \name, (\at + slot)
			.endif
		.endr
		.set slot, slot + 8
	.endr
.endm

.macro store move, name, offset
	\move %\name, \offset(%rsp)
.endm

.macro load move, name, offset
	\move \offset(%rsp), %\name
.endm

.macro low_vectors action, move, kind, at
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
		\action \move, \kind\n, (\at + FRAME_SIMD + 64 * \n)
	.endr
.endm

.macro avx512_only action, at
	.irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
		\action vmovdqu64, zmm\n, (\at + FRAME_SIMD + 64 * \n)
	.endr
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
		\action kmovq, k\n, (\at + FRAME_OPMASK + 8 * \n)
	.endr
.endm

// Clears the zero flag if one of the first 16 has a bit set in these 16-byte lanes.
.macro test_lanes at, lanes:vararg
	vpxor %xmm0, %xmm0, %xmm0
	.irp lane, \lanes
		.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
			vpor (\at + FRAME_SIMD + 64 * \n + 16 * \lane)(%rsp), %xmm0, %xmm0
		.endr
	.endr
	vptest %xmm0, %xmm0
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
	movl $3, FRAME_FLAGS(%rsp)
	mov %rsp, %gs:FRAME_GS_CONTEXT
	cmpb $0, FRAME_SAVES(%rsp)
	jne .Lsave_more
.Lsaved:
	push FRAME_RETURN(%rsp)
	ret

.Lsave_more:
	testb $SAVES_XMM, FRAME_SAVES(%rsp)
	jz 3f
	movl $7, FRAME_FLAGS(%rsp)
	testb $SAVES_ZMM, FRAME_SAVES(%rsp)
	jnz 1f
	testb $SAVES_YMM, FRAME_SAVES(%rsp)
	jnz 2f
	low_vectors store, movups, xmm, 0
	jmp 3f
1:	low_vectors store, vmovdqu64, zmm, 0
	avx512_only store, 0
	vzeroupper
	jmp 3f
2:	low_vectors store, vmovdqu, ymm, 0
	vzeroupper

3:	testb $SAVES_MXCSR, FRAME_SAVES(%rsp)
	jz 6f
	stmxcsr FRAME_MXCSR(%rsp)
	// The x87 registers are saved only if some are in use.
	fnstsw %ax
	test $X87_TOP, %ax
	jnz 4f
	testb $SAVES_X87, FRAME_SAVES(%rsp)
	jz 5f
4:	orb $SAVES_X87, FRAME_SAVES(%rsp)
	fxsave64 FRAME_X87(%rsp)
	fninit
5:	mov FRAME_MXCSR(%rsp), %eax
	and $MXCSR_CONTROL, %eax
	cmp $DEFAULT_MXCSR, %eax
	je 6f
	ldmxcsr default_mxcsr(%rip)

6:	testb $OPENS_THREAD, FRAME_SAVES(%rsp)
	jz .Lsaved
	call thread_open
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
	testb $OPENS_THREAD, 8 + FRAME_SAVES(%rsp)
	jz 1f
	push %rax
	call thread_close
	pop %rax

1:	testb $SAVES_MXCSR, 8 + FRAME_SAVES(%rsp)
	jz 3f
	testb $SAVES_X87, 8 + FRAME_SAVES(%rsp)
	jz 2f
	fxrstor64 8 + FRAME_X87(%rsp)
	jmp 3f
2:	stmxcsr 8 + FRAME_MXCSR + 4(%rsp)
	mov 8 + FRAME_MXCSR + 4(%rsp), %eax
	cmp 8 + FRAME_MXCSR(%rsp), %eax
	je 3f
	ldmxcsr 8 + FRAME_MXCSR(%rsp)

	// Upper parts that are all zero are cleared and not loaded: that would slow the program's SSE code.
3:	testb $SAVES_XMM, 8 + FRAME_SAVES(%rsp)
	jz .Lrestored
	testb $SAVES_ZMM, 8 + FRAME_SAVES(%rsp)
	jnz 7f
	testb $SAVES_YMM, 8 + FRAME_SAVES(%rsp)
	jz 5f
4:	test_lanes 8, 1
	vzeroupper
	jnz 6f
5:	low_vectors load, movups, xmm, 8
	jmp .Lrestored
6:	low_vectors load, vmovdqu, ymm, 8
	jmp .Lrestored
7:	avx512_only load, 8
	test_lanes 8, 2, 3
	jz 4b
	low_vectors load, vmovdqu64, zmm, 8
	jmp .Lrestored
	.size clean_call_leave, . - clean_call_leave

	.section .rodata
	.p2align 2
default_mxcsr:
	.long DEFAULT_MXCSR

	.section .note.GNU-stack, "", @progbits
