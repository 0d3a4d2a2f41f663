// The boot image's header, and its changes of stack.
#include "protocol/resume.h"

#define STACK_BYTES 0x40000

// struct boot_header
	.section .header, "a"
	.globl image_start
image_start:
	.long entry - image_start, resume - image_start, boot_end - image_start

	.text
// The stack stays: it is the private C library's first, and holds its arguments.
entry:
	mov %rdi, %rbx
	mov $9, %eax // mmap
	xor %edi, %edi
	mov $STACK_BYTES, %esi
	mov $3, %edx
	mov $0x4022, %r10d // MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
	mov $-1, %r8
	xor %r9d, %r9d
	syscall
	mov %rbx, %rdi
	and $-16, %rsp
	test %rax, %rax
	js 1f
	lea STACK_BYTES(%rax), %rsp
	call boot
1:	call boot_without_memory

// As the kernel starts a program, with %rdi for its first address and %rsi for its stack.
	.globl boot_jump
boot_jump:
	mov %rsi, %rsp
	mov %rdi, -8(%rsp)
	.irp register, eax, ecx, edx, ebx, ebp, esi, edi, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d
	xor %\register, %\register
	.endr
	jmp *-8(%rsp)

resume:
	.byte RESUME_CODE

	.section .note.GNU-stack, "", @progbits
