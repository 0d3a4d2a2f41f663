	.text
	.globl loads_address, rewritten
	.type loads_address, @function
loads_address:
	.byte 0x48, 0xb8 // movabs $loads_address, %rax
rewritten:
	.quad loads_address
	ret
	.section .note.GNU-stack, "", @progbits
