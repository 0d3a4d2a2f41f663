// The image's header, and the ways from the program's code into the agent's C.
#include "agent/core/offsets.h"
#include "protocol/resume.h"

#define GS(field) %gs:THREAD_AT_GS + field

// struct agent_header
	.section .header, "a"
	.globl image_start
image_start:
	.quad 0x0154454c59545300
	.irp symbol, text_end, image_end, stubs, agent_status, controller_command, command_entry, resume, switch_entry, switched, begin_entry, agent_restorer, idle_block-THREAD_AT_GS, seccomp_filters, letters, hosted_entry, refused_callers
	.long \symbol - image_start
	.endr
#define HOOK(NAME, name) .long enter_##name - image_start
#include "protocol/hook_list.h"

	.text
	.globl hooks_start, hooks_end, enter_stub_return, enter_signal_return, enter_hosted

// From here to hooks_end, %rsp follows the rule in protocol/thread.h.
hooks_start:

.macro save_scratch
	mov %rcx, -8(%rsp)
	mov %r11, -16(%rsp)
	mov %rax, -24(%rsp)
.endm

.macro restore_after_event
	mov -32(%rsp), %rax
	add $0x7f, %al
	sahf
	mov -8(%rsp), %rax
	mov -16(%rsp), %rcx
	mov -24(%rsp), %rdx
.endm

.macro hook name, way=hook
enter_\name:
	save_scratch
	mov GS(THREAD_SELF), %r11
	lea \way\()_\name(%rip), %rax
	jmp enter
.endm

// A system call changes %rcx and %r11 anyway. Most calls at a site whose number is not fixed end here.
enter_syscall:
	lea syscall_filter(%rip), %r11
	movzbl %al, %ecx
	movzbl (%r11,%rcx), %ecx
	jrcxz 1f
	save_scratch
	mov GS(THREAD_SELF), %r11
	lea forwards_syscall(%rip), %rax
	jmp enter
1:	ret

// A new child, whose result is 0, has its block in %r9.
enter_after_syscall:
	save_scratch
	mov %r9, %r11
	mov %rax, %rcx
	jrcxz 1f
	mov GS(THREAD_SELF), %r11
1:	lea forwards_after_syscall(%rip), %rax
	jmp enter

// Appends a struct trace_event. Anything unusual, a diversion included, is left to C.
	.p2align 6
enter_event:
	mov %rax, -8(%rsp)
	mov %rcx, -16(%rsp)
	mov %rdx, -24(%rsp)
	lahf
	seto %al
	mov %rax, -32(%rsp)
	mov GS(THREAD_EVENT_NEXT), %rcx
	cmp GS(THREAD_EVENT_LIMIT), %rcx
	je 2f
	mov (%rsp), %rax
	movslq 3(%rax), %rax
	test %eax, %eax
	js 2f
	test $WHAT_EXIT_BIT, %al
	jnz 1f
	lea stubs(%rip), %rdx
	not %rdx
	add 8(%rsp), %rdx
	cmp $STUB_COUNT * STUB_BYTES, %rdx
	adc $0, %rax // a replaced return address makes it a tail entry
1:	lea 8(%rsp), %rdx
	shr $3, %rdx
	shl $WHAT_FRAME_SHIFT, %rdx
	or %rdx, %rax
	mov %rax, 8(%rcx)
	prefetchw 1024(%rcx) // the writer, on another core, has read these lines last
	rdtsc
	mov %eax, (%rcx)
	mov %edx, 4(%rcx)
	add $16, %rcx
	mov %rcx, GS(THREAD_EVENT_NEXT)
	mov GS(THREAD_EVENT_BUFFER), %rdx
	sub %edx, %ecx
	sub $BUFFER_EVENTS, %ecx
	mov %ecx, BUFFER_BYTES(%rdx)
	restore_after_event
	ret
2:	restore_after_event
	hook event_slowly

	hook replace_return
	hook stub_return
	hook show_return
	hook hide_return
	hook resolved
	hook find_object
	hook iterate_objects
	hook signal_return, forwards
	hook begin
	hook hosted
	hook end_preemption

// Calls %rax with the thread in %r11 and a struct hook. An idle thread has no stack, and uses the program's.
enter:
	mov THREAD_STACK_TOP(%r11), %rcx
	jrcxz .Lidle
	mov %rsp, THREAD_PROGRAM_SP(%r11)
	jmp .Lswitch
.Lidle:
	lea -128(%rsp), %rcx
.Lswitch:
	xchg %rcx, %rsp
	push %rcx
	push %rax // the flags' place
	.irp register, r15, r14, r13, r12
	push %\register
	.endr
	push -16(%rcx)
	.irp register, r10, r9, r8, rdi, rsi, rbp
	push %\register
	.endr
	lea 8(%rcx), %rsi
	push %rsi
	push %rbx
	push %rdx
	push -8(%rcx)
	push -24(%rcx)
	mov %rax, %rdx
	lahf
	seto %al
	movzwl %ax, %eax
	mov %rax, 128(%rsp)

	mov %r11, %rdi
	mov %rsp, %rsi
	mov %rsp, %rbx
	and $-16, %rsp
	call *%rdx
	mov %rbx, %rsp

	mov 128(%rsp), %eax
	add $0x7f, %al
	sahf
	.irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	pop %\register
	.endr
	mov 8(%rsp), %rsp
	ret
hooks_end:

// C needs a clear direction flag, which the psABI promises at a function but not at a system call.
.macro forwards name
forwards_\name:
	pushf
	andl $FLAG_DIRECTION, (%rsp)
	jnz 1f
	pop %rax
	jmp hook_\name
1:	cld
	orl $HOOK_BACKWARDS, 128(%rsi)
	call hook_\name
	std
	pop %rax
	ret
.endm

	forwards syscall
	forwards after_syscall
	forwards signal_return

// musl unmaps a thread's stack before it exits. A signal that comes now diverts a slot that is never used.
enter_thread_exit:
	cld
	mov GS(THREAD_STACK_TOP), %r11
	test %r11, %r11
	jz 1f
	sub $16, %r11
	mov %rcx, (%r11)
	mov %r11, GS(THREAD_PROGRAM_SP)
	mov %r11, %rsp
	mov %edi, %esi
	mov GS(THREAD_SELF), %rdi
	call hook_thread_exit
1:	jmp *%rcx

// Each thread works on its block's stack, where the kernel lets it change its alternate stack.
switch_entry:
	cld
	mov %rsp, %rbx
	mov GS(THREAD_SELF), %rdx
	test %rdi, %rdi
	js 1f
	lea agent_blocks(%rip), %rdx
	mov (%rdx,%rdi,8), %rdx
1:	mov THREAD_STACK_TOP(%rdx), %rsp
	mov %rbx, %rcx
	call thread_switch
	mov %rax, %rdi
	mov %rdx, %rsi
	mov $131, %eax // sigaltstack
	syscall
switched:
	mov %rbx, %rsp
	jmp resume

begin_entry:
	cld
	call enter_begin
	jmp resume

// The controller starts a thread here, with %rsp on a resume frame.
command_entry:
	cld
	mov %rsp, %rbx
	lea command_stack+COMMAND_STACK_SIZE(%rip), %rsp
	call command_from_controller
	mov %rbx, %rsp
resume:
	.byte RESUME_CODE

	.local command_stack
	.comm command_stack, COMMAND_STACK_SIZE, 16

	.section .note.GNU-stack, "", @progbits
