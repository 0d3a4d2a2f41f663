// Functions that are hard to patch, each in one way. All take and return a long.

.macro function name
	.p2align 8, 0xcc
	adjoining \name
.endm

.macro adjoining name
	.globl \name
	.protected \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

// Keeps islands out of reach.
.macro wall
	.type wall\@, @object
wall\@:	.fill 140, 1, 0x90
	.size wall\@, 140
.endm

	.text
function plus_100
	lea 100(%rdi), %rax
	ret
end plus_100

function straight
	mov %rdi, %rax
	shl $5, %rax
	sub %rdi, %rax
	mov %rax, %rdx
	shr $7, %rdx
	xor %rdx, %rax
	ret
end straight

function branch_into_prologue
	xor %eax, %eax
1:	add %edi, %eax
	.fill 40, 1, 0x90
	sub $1, %edi
	jg 1b
	ret
end branch_into_prologue

function loop_to_entry
1:	sub $3, %rdi
	lea (%rdi,%rdi), %rax
	.fill 40, 1, 0x90
	jg 1b
	ret
end loop_to_entry

function far_loop_to_entry
1:	sub $3, %rdi
	lea (%rdi,%rdi), %rax
	.fill 200, 1, 0x90
	jg 1b
	ret
end far_loop_to_entry

function counted_loop
	mov %edi, %ecx
	jrcxz 2f
1:	add %rcx, %rdi
	loop 1b
2:	mov %rdi, %rax
	ret
end counted_loop

function recursive
	mov %edi, %eax
	test $1, %al
	jz 1f
	dec %edi
	call recursive
	inc %eax
1:	ret
end recursive

function caller_address
	mov (%rsp), %rax
	ret
end caller_address

	.p2align 8, 0xcc
	wall
adjoining call_in_prologue
	push %rbx
	.cfi_adjust_cfa_offset 8
	call caller_address
	pop %rbx
	.cfi_adjust_cfa_offset -8
	add %rdi, %rax
	nop
	ret
end call_in_prologue
	wall

adjoining lone_ret
	ret
end lone_ret
	wall

function short_one
	lea 1(%rdi), %eax
	ret
end short_one
adjoining short_neighbour
	lea 2(%rdi), %eax
	ret
end short_neighbour

// The nops behind it have no symbol, but are read.
	.p2align 8, 0xcc
	wall
adjoining before_table
	mov %edi, %eax
	ret
end before_table
.Lnops:	.fill 13, 1, 0x90
adjoining reads_table
	lea .Lnops(%rip), %rax
	mov (%rax), %rax
	ret
end reads_table
	wall

// The only padding within reach is inside its neighbour.
	.p2align 8, 0xcc
	wall
adjoining borrows_padding
	mov %edi, %eax
	ret
end borrows_padding
adjoining lends_padding
	lea 1000(%rdi), %rax
	jmp 1f
	.nops 12
1:	add $1000, %rax
	ret
end lends_padding
	wall

function sibling
	lea (%rdi,%rdi), %rax
	jmp .Lshared
end sibling
function shared_body
	mov %rdi, %rax
.Lshared:
	add $100, %rax
	ret
end shared_body

function near_sibling
	lea (%rdi,%rdi), %rax
	jmp .Lnear_shared
end near_sibling
adjoining near_shared_body
	mov %rdi, %rax
.Lnear_shared:
	add $100, %rax
	ret
end near_shared_body

function falls_through
	add $7, %rdi
	nop
end falls_through
	.p2align 4
adjoining fallen_into
	lea 1(%rdi), %rax
	ret
end fallen_into

function tail_calls
	cmp $2, %rdi
	jl plus_100
	je 1f
	jmp *pointer(%rip)
1:	mov pointer(%rip), %rax
	jmp *%rax
end tail_calls

function switches
	and $3, %edi
	lea .Lcases(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
.Lcase0:
	add $10, %edi
.Lcase1:
	inc %edi
.Lcase2:
	mov %edi, %eax
	ret
.Lcase3:
	jmp plus_100
end switches

// Its table leads to its second instruction.
function switches_to_prologue
	xor %eax, %eax
.Lagain:
	inc %eax
	shr %edi
	setz %cl
	movzbl %cl, %ecx
	lea .Lsteps(%rip), %rdx
	movslq (%rdx,%rcx,4), %rcx
	add %rdx, %rcx
	jmp *%rcx
.Ldone:	ret
end switches_to_prologue

function computed_goto
	mov %rdi, -8(%rsp)
	lea 1f(%rip), %rcx
	jmp *%rcx
	ud2
1:	mov -8(%rsp), %rax
	ret
end computed_goto

function goto_and_return_address
	mov (%rsp), %rdx
	lea 1f(%rip), %rcx
	jmp *%rcx
1:	mov %rdi, %rax
	ret
end goto_and_return_address

function data_inside
	lea 1f(%rip), %rax
	mov (%rax), %rax
	jmp 2f
1:	.byte 0xc3, 0xc3, 0x0f, 0x05, 0xc3, 0x90, 0x90, 0xc3
2:	add %rdi, %rax
	ret
end data_inside

function skips_lock
	mov %rdi, -8(%rsp)
	test $1, %edi
	jz 1f
	lock
1:	incq -8(%rsp)
	mov -8(%rsp), %rax
	ret
end skips_lock

	.p2align 8, 0xcc
	wall
adjoining holds_constant
	add $0x1000, %edi
	mov $0, %eax
.Lconstant_end:
	add %edi, %eax
	ret
end holds_constant
	wall
function rewrites_constant
	mov constant(%rip), %rax
	movl %edi, (%rax)
	jmp holds_constant
end rewrites_constant

function with_cold_part
	push %rbx
	.cfi_adjust_cfa_offset 8
	mov %rdi, %rax
	cmp $2, %rdi
	jg .Lcold
.Lwarm:	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
end with_cold_part
	.p2align 8, 0xcc
.Lcold:	.cfi_startproc
	.cfi_adjust_cfa_offset 8
	neg %rax
	test $1, %al
	jz .Lwarm
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

// Its cold part has no frame, and so looks like an entry.
function leaf_with_cold_part
	mov %rdi, -8(%rsp)
	cmp $2, %rdi
	jg .Lleaf_cold
.Lleaf_warm:
	mov -8(%rsp), %rax
	ret
end leaf_with_cold_part
	.p2align 8, 0xcc
.Lleaf_cold:
	.cfi_startproc
	negq -8(%rsp)
	jmp .Lleaf_warm
	.cfi_endproc

// The unwind entry does not mention the push, and the jump takes the frame along.
function careless_unwind
	push %rbx
	mov %rdi, %rbx
	jmp .Lepilogue
end careless_unwind
function lends_epilogue
	push %rbx
	lea 1(%rdi), %rbx
.Lepilogue:
	mov %rbx, %rax
	pop %rbx
	ret
end lends_epilogue

	.p2align 8, 0xcc
	.globl no_unwind
	.type no_unwind, @function
no_unwind:
	push %rbp
	mov %rsp, %rbp
	sub $32, %rsp
	call plus_100
	mov %rax, %rdi
	leave
	test $1, %al
	jz plus_100
	ret
	.size no_unwind, . - no_unwind

function never_returns
	lea 1(%rdi), %rax
	nop
	ud2
end never_returns

function passes_flags
	cmp $3, %rdi
	jmp .Lreads_flags
end passes_flags
	.p2align 8, 0xcc
	.type reads_flags, @function
reads_flags:
.Lreads_flags:
	mov $0, %eax
	setl %al
	cmp %eax, %eax
	ret
	.size reads_flags, . - reads_flags

// System calls: getpid is 39, getuid 102 and getppid 110.

function plain_syscall
	mov $39, %eax
	syscall
	ret
end plain_syscall

function unwanted_syscall
	mov $102, %eax
	syscall
	ret
end unwanted_syscall

function syscall_by_register
	mov $39, %r8d
	and $3, %edi
1:	mov %r8d, %eax
	syscall
	dec %edi
	jns 1b
	ret
end syscall_by_register

function syscall_of_two_numbers
	mov $39, %eax
	test $1, %edi
	jz 1f
	mov $102, %eax
1:	syscall
	ret
end syscall_of_two_numbers

function syscall_in_constant
	mov $0x050f, %eax
	ret
end syscall_in_constant

// As in glibc's clone3, the unwind entry ends before the instruction.
function syscall_after_unwind
	mov $110, %eax
end syscall_after_unwind
	syscall
	test %rax, %rax
	ret

	.p2align 8, 0xcc

	.section .rodata
	.p2align 2
.Lcases:
	.long .Lcase0 - .Lcases, .Lcase1 - .Lcases, .Lcase2 - .Lcases, .Lcase3 - .Lcases
.Lsteps:
	.long .Lagain - .Lsteps, .Ldone - .Lsteps

	.data
	.p2align 3
pointer:
	.quad plus_100
constant:
	.quad .Lconstant_end - 4

	.section .note.GNU-stack, "", @progbits
