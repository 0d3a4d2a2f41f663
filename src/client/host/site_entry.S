// Puts the program's registers straight into a dr_mcontext_t on the thread's own stack, and takes them from there.
//
// Most sites have one action, which has no needs. That *lone* action is called from here, with as few taken
// branches as can be: they are most of the cost.
// Whatever is unusual goes to site_hits.c before anything has been changed.
#include "client/host/site_entry.h"

// With the vector registers on a cache line's boundary, and the thunk's own words at the end.
#define FRAME (CONTEXT_BYTES + 64)
#define SAVED_FLAGS (FRAME - 8) // as lahf and seto leave them
#define AT(number) (CONTEXT_REGISTERS + 8 * (number))

// Leaves the site in %rdi, and the program's stack pointer in %r8.
.macro enter_site name, drop
	.globl \name
	.hidden \name
	.p2align 6
	.skip 64 - 6, 0xcc
1:	mov -16(%rsp), %rcx
	ret
\name:
	mov %rcx, -16(%rsp)
	// Nothing here changes the flags. A thread that is idle, or is in a callback already, has no stack.
	mov %gs:SITE_STACK_TOP, %rcx
	jrcxz 1b
	mov %rdi, AT(0)-FRAME(%rcx)
	mov %rsi, AT(1)-FRAME(%rcx)
	mov %rsp, %rsi
	mov %rsp, %gs:SITE_PROGRAM_SP
	lea -FRAME(%rcx), %rsp
	movq $0, %gs:SITE_STACK_TOP
	mov %rbp, AT(2)(%rsp)
	mov %rbx, AT(4)(%rsp)
	mov %rdx, AT(5)(%rsp)
	mov -16(%rsi), %rcx
	mov %rcx, AT(6)(%rsp)
	mov %rax, AT(7)(%rsp)
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov %r\n, AT(\n)(%rsp)
	.endr
	lahf
	seto %al
	mov %eax, SAVED_FLAGS(%rsp)
	movzbl %ah, %ecx
	movzbl %al, %eax
	shl $11, %eax
	lea 0x200(%rax,%rcx), %eax
	mov %rax, CONTEXT_FLAGS(%rsp)
	lea 8+\drop(%rsi), %r8
	mov %r8, AT(3)(%rsp)
	mov SITE_SLOT+8(%rsi), %ecx
	mov sites_by_number(%rip), %rdi
	mov (%rdi,%rcx,8), %rdi
.endm

// With the action in %rdx, the pouch in %rsi and the context's pc in %rax.
.macro call_lone half
	movq $CONTEXT_BYTES, (%rsp)
	movl $CONTEXT_PARTS_GENERAL, CONTEXT_PARTS(%rsp)
	mov %rax, CONTEXT_PC(%rsp)
	mov %rsp, %gs:THREAD_CONTEXT
	mov %rdx, %gs:THREAD_LONE_ACTION
	mov %rsp, %rdi
	call *\half(%rdx)
	mov %eax, %edi
	shr $16, %eax
	cmp $QUICK_REQUEST_MARK, %eax
.endm

// A lone action has changed neither the context nor the registers that a callee keeps.
.macro leave_lone
	movq $0, %gs:THREAD_LONE_ACTION
	movq $0, %gs:THREAD_CONTEXT
	incq %gs:THREAD_HITS
	cmpl $0, sites_awaiters(%rip)
	jne yield
	leave_unchanged
.endm

.macro leave_unchanged
	lea FRAME(%rsp), %rcx
	mov %rcx, %gs:SITE_STACK_TOP
	mov SAVED_FLAGS(%rsp), %eax
	add $0x7f, %al // overflows if that flag was set
	sahf
	leave_site
.endm

.macro leave_site
	mov AT(0)(%rsp), %rdi
	mov AT(1)(%rsp), %rsi
	mov AT(5)(%rsp), %rdx
	mov AT(6)(%rsp), %rcx
	mov AT(7)(%rsp), %rax
	.irp n, 8, 9, 10, 11
	mov AT(\n)(%rsp), %r\n
	.endr
	mov %gs:SITE_PROGRAM_SP, %rsp
	ret
.endm

// Leaves it in %rdx.
.macro find_lone
	incq %gs:THREAD_HITS
	mov (%rdi), %rsi
	test %rsi, %rsi
	jz no_actions
	mov LIST_LONE(%rsi), %rdx
	test %rdx, %rdx
	jz enter_in_full
.endm

.macro before_only
	mov SITE_ADDRESS(%rdi), %rax
	mov %gs:SITE_CALLS_TOP, %rsi
	call_lone ACTION_QUICK_BEFORE
	je obey
	leave_lone
.endm

	.text
	.globl site_code, site_code_end, site_lone_faulted
	.hidden site_code, site_code_end, site_lone_faulted, sites_by_number, sites_awaiters
site_code:
	enter_site site_at_instruction, SITE_INNER_DROP
	find_lone
	before_only

	enter_site site_at_backwards_instruction, SITE_INNER_DROP
	mov %rsp, %rsi
	call site_entered_backwards
	jmp leave_in_full

	enter_site site_at_entry, 0
	find_lone
	cmpl $USUAL_RECORD_BYTES, ACTION_LONE_RECORD_BYTES(%rdx)
	je with_usual_record
	mov ACTION_LONE_RECORD_BYTES(%rdx), %r9d
	test %r9d, %r9d
	jnz with_record
	before_only

	// With the size as a constant, the record's stores do not wait for the loads that lead to the action, and
	// nor do all the loads after them.
with_usual_record:
	mov $USUAL_RECORD_BYTES, %r9d
	// There must be room for its record, and the last one must not be that of a call which is over.
with_record:
	mov %gs:SITE_CALLS_TOP, %rsi
	lea (%rsi,%r9), %rcx
	cmp %gs:SITE_CALLS_LIMIT, %rcx
	ja enter_in_full
	mov %r8, %rax
	sub RECORD_FRAME-RECORD_BYTES(%rsi), %rax
	cmp $SAME_STACK_BYTES, %rax
	jb enter_in_full
	mov %rdx, -8-RECORD_BYTES(%rcx)
	mov %r8, RECORD_FRAME-RECORD_BYTES(%rcx)
	mov (%r8), %rax
	mov %rax, RECORD_RETURN_ADDRESS-RECORD_BYTES(%rcx)
	mov SITE_NUMBER(%rdi), %eax
	mov %eax, RECORD_SITE-RECORD_BYTES(%rcx)
	mov %r9d, RECORD_SIZE_AND_KIND-RECORD_BYTES(%rcx)
	mov %rcx, %gs:SITE_CALLS_TOP
	mov SITE_ADDRESS(%rdi), %rax
	call_lone ACTION_QUICK_BEFORE
	je obey
	leave_lone

	enter_site site_at_return, 0
	mov %gs:SITE_CALLS_TOP, %rsi
	mov (%r8), %rax
	cmp RECORD_FRAME-RECORD_BYTES(%rsi), %r8
	jne return_in_full
	cmp RECORD_RETURN_ADDRESS-RECORD_BYTES(%rsi), %rax
	jne return_in_full
	cmp RECORD_SITE-RECORD_BYTES(%rsi), %ecx
	jne return_in_full
	mov $USUAL_RECORD_BYTES, %ecx
	cmp RECORD_SIZE_AND_KIND-RECORD_BYTES(%rsi), %ecx
	jne unusual_record
has_size:
	mov -8-RECORD_BYTES(%rsi), %rdx
	cmp ACTION_LONE_RECORD_BYTES(%rdx), %ecx
	jne return_in_full
	// The agent has return stubs in its code.
	mov %rax, %r9
	sub sites_agent_code(%rip), %r9
	cmp sites_agent_code+8(%rip), %r9
	jb return_in_full
	cmpb $0, ACTION_IS_REMOVED(%rdx)
	jne return_in_full
	incq %gs:THREAD_HITS
	sub %rcx, %rsi
	mov %rsi, %gs:SITE_CALLS_TOP
	add $8, %r8
	mov %r8, AT(3)(%rsp)
	call_lone ACTION_QUICK_AFTER
	je obey
	leave_lone

unusual_record:
	mov RECORD_SIZE_AND_KIND-RECORD_BYTES(%rsi), %ecx
	cmp $RECORD_BYTES, %ecx
	je empty_record
	cmp $0xffff, %ecx // not CALL_PLAIN
	ja return_in_full
	jmp has_size

obey:
	call site_obey
	leave_lone

empty_record:
	subq $RECORD_BYTES, %gs:SITE_CALLS_TOP
	leave_unchanged

no_actions:
	incq %gs:THREAD_HITS
	leave_unchanged

yield:
	call site_yield
	jmp leave_in_full

// The fault handler leads here, with the stack pointer on the context.
site_lone_faulted:
	call site_remove_lone
	jmp leave_in_full

return_in_full:
	mov %rsp, %rsi
	call site_returning
	jmp leave_in_full

enter_in_full:
	incq %gs:THREAD_HITS
	mov %rsp, %rsi
	call site_entered
leave_in_full:
	lea FRAME(%rsp), %rcx
	mov %rcx, %gs:SITE_STACK_TOP
	mov CONTEXT_FLAGS(%rsp), %ecx
	mov %ecx, %eax
	shl $8, %eax
	shl $20, %ecx
	and $0x80000000, %ecx
	add %ecx, %ecx // overflows if that flag was set
	sahf
	mov AT(2)(%rsp), %rbp
	mov AT(4)(%rsp), %rbx
	.irp n, 12, 13, 14, 15
	mov AT(\n)(%rsp), %r\n
	.endr
	leave_site
site_code_end:

	.section .note.GNU-stack, "", @progbits
