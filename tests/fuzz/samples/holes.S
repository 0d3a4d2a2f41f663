// A library with holes for the fuzzer's input. Each begins with its name in brackets, and has 128 bytes.
#define HOLE(name) 0: .ascii name; .fill 128 - (. - 0b), 1, 0
#define FUNCTION(name) .globl name; .type name, @function; name:

	.text
FUNCTION(before)
	.cfi_startproc
	call fuzzed
	jmp fuzzed
	.cfi_endproc
	.size before, . - before
	.balign 32, 0xcc
FUNCTION(fuzzed)
	.cfi_startproc
	HOLE("[code]")
	.cfi_endproc
	.size fuzzed, . - fuzzed
	.balign 32, 0xcc
FUNCTION(unwound)
	.cfi_startproc
	.cfi_escape '[', 'f', 'r', 'a', 'm', 'e', ']'
	.rept 121
	.cfi_escape 0
	.endr
	.fill 31, 1, 0x90
	ret
	.cfi_endproc
	.size unwound, . - unwound
FUNCTION(described)
.Ldescribed:
	.cfi_startproc
	nop
.Lmark:	nop
	ret
	.cfi_endproc
	.size described, . - described

	.globl chosen
	.type chosen, @gnu_indirect_function
chosen:	.cfi_startproc
	lea .Ldescribed(%rip), %rax
	ret
	.cfi_endproc
	.size chosen, . - chosen

	.data
	.globl words
	.type words, @object
words:	.quad 1, 2
	.size words, 16

	.section .note.stapsdt, "", @note
	.balign 4
	.long 8, 2f - 1f, 3
	.asciz "stapsdt"
1:	.quad .Lmark, 0, 0
	.asciz "provider", "name"
	HOLE("[arguments]")
	.byte 0
2:	.balign 4

	.section .debug_abbrev, "", @progbits
	.byte 1, 0x11, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0             // unit: name, low_pc, high_pc
	.byte 2, 0x24, 0, 0x03, 0x08, 0x0b, 0x0b, 0x3e, 0x0b, 0, 0             // base type: name, size, encoding
	.byte 3, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0x40, 0x18, 0, 0 // function: the same, frame_base
	.byte 4, 0x34, 0, 0x03, 0x08, 0x49, 0x11, 0x02, 0x18, 0, 0             // variable: name, type, location
	.byte 0

	.section .debug_info, "", @progbits
.Lunit:	.long 2f - 1f
1:	.short 4
	.long 0
	.byte 8, 1
	.asciz "holes.c"
	.quad .Ldescribed
	.byte 3
.Ltype:	.byte 2
	.asciz "long"
	.byte 8, 5, 3
	.asciz "described"
	.quad .Ldescribed
	.byte 3, 1, 0x9c, 4 // DW_OP_call_frame_cfa
	.asciz "x"
	.byte .Ltype - .Lunit
	.uleb128 128
	HOLE("[location]")
	.byte 0, 0
2:
	.section .note.GNU-stack, "", @progbits
