// The page up to its data, as `assemble` made it.
	.section .rodata
	.globl html_page
html_page:
	.incbin "page.html"
	.byte 0

	.section .note.GNU-stack, "", @progbits
