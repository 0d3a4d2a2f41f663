// The boot image, as the build made it.
	.section .rodata
	.globl boot_image
	.hidden boot_image
	.p2align 4
boot_image:
	.incbin "boot.bin"

	.section .note.GNU-stack, "", @progbits
