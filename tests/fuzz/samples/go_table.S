// Two functions and a table of them as Go 1.20 lays it out. A real Go program is too large to fuzz.
	.text
text:	.byte 0x49, 0x3b, 0x66, 0x10 // cmp 16(%r14),%rsp
	push %rbp
	pop %rbp
	ret
second:	ret
end:

	.section .gopclntab, "a"
table:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 2, 0, TEXT_ADDRESS, names - table, values - table, 0, values - table, functions - table
names:	.asciz "main.first", "runtime.asyncPreempt.abi0"
values:	.byte 0, 2, 5, 16, 1, 15, 1, 0, 2, 1, 0
functions:
	.long 0, 1f - functions, second - text, 2f - functions, end - text
1:	.long 0, 0, 0, 0, 1, 0, 0, 0, 0, 0
	.byte 0, 0, 0, 0
2:	.long second - text, 11, 0, 0, 8, 0, 0, 0, 0, 0
	.byte 0, 4, 0, 0
	.section .note.GNU-stack, "", @progbits
