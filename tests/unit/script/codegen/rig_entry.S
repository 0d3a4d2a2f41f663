// Stands in for a probed program and its trampolines. See rig.h.
#define EACH_REGISTER rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
#define FLAGS 128

	.text

// The agent never touches the vector registers, but the rig's C code does.
.macro load_vectors
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movdqu rig_vectors+16*\n(%rip), %xmm\n
	.endr
.endm

.macro store_vectors
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movdqu %xmm\n, rig_vectors+16*\n(%rip)
	.endr
.endm

// void rig_enter(const void *trampoline, const void *thunk)
	.globl rig_enter
rig_enter:
	.irp r, rbx, rbp, r12, r13, r14, r15
	push %\r
	.endr
	mov %rsp, own_sp(%rip)
	mov %rdi, trampoline(%rip)
	mov %rsi, thunk(%rip)
	load_vectors
	push rig_before+FLAGS(%rip)
	popf
	.set offset, 0
	.irp r, EACH_REGISTER
	mov rig_before+offset(%rip), %\r
	.set offset, offset + 8
	.endr
	jmp *trampoline(%rip)

.macro site_nop number
	.byte 0x0f, 0x1f, 0x80
	.long \number
.endm

	.globl rig_trampoline, rig_other_trampoline, rig_diversion
rig_trampoline:
	call *thunk(%rip)
	site_nop 70001
	jmp finish
rig_other_trampoline:
	call *thunk(%rip)
	site_nop 70002
	jmp finish
rig_diversion:
	site_nop 0xffffffff
finish:
	.set offset, 0
	.irp r, EACH_REGISTER
	mov %\r, rig_after+offset(%rip)
	.set offset, offset + 8
	.endr
	mov own_sp(%rip), %rsp
	pushf
	pop rig_after+FLAGS(%rip)
	push $0
	popf
	store_vectors
	.irp r, r15, r14, r13, r12, rbp, rbx
	pop %\r
	.endr
	ret

// bool rig_call_body(registers, pouch, site, body, stack): also records the callee-saved registers.
	.globl rig_call_body
rig_call_body:
	.irp r, rbx, rbp, r12, r13, r14, r15
	push %\r
	.endr
	mov %rsp, own_sp(%rip)
	mov %r8, %rsp
	.set offset, 0
	.irp r, rbx, rbp, r12, r13, r14, r15
	mov rig_before+offset(%rip), %\r
	.set offset, offset + 8
	.endr
	load_vectors
	call *%rcx
	store_vectors
	.set offset, 0
	.irp r, rbx, rbp, r12, r13, r14, r15
	mov %\r, rig_after+offset(%rip)
	.set offset, offset + 8
	.endr
	mov own_sp(%rip), %rsp
	.irp r, r15, r14, r13, r12, rbp, rbx
	pop %\r
	.endr
	ret

// Every service and runtime call: 16 bytes each. They pass their number, arguments and %rsp to rig_called(),
// and then spoil all that the calling convention lets them.
	.globl rig_stubs
	.balign 16
rig_stubs:
	.set number, 0
	.rept 256
	mov $number, %eax
	jmp called
	.balign 16
	.set number, number + 1
	.endr
called:
	mov %rsp, %r10
	.irp r, rax, r9, r8, rcx, rdx, rsi, rdi
	push %\r
	.endr
	mov %eax, %edi
	mov %rsp, %rsi
	mov %r10, %rdx
	store_vectors
	call rig_called
	load_vectors
	add $56, %rsp
	.irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	movabs $0x5b5b5b5b5b5b5b5b, %\r
	.endr
	ret

	.bss
	.balign 8
own_sp: .zero 8
trampoline: .zero 8
thunk: .zero 8

	.section .note.GNU-stack, "", @progbits
