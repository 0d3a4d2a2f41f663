/* The boot image is flat: code and constants, with no data and no relocation. */
ENTRY(image_start)
SECTIONS {
	. = 0;
	.text : { KEEP(*(.header)) *(.text .text.*) *(.rodata .rodata.*) . = ALIGN(64); }
	boot_end = .;
	.unsupported : { *(.data .data.* .bss .bss.* .got .got.plt .rela.*) }
	ASSERT(SIZEOF(.unsupported) == 0, "the boot image can have neither variables nor tables of pointers")
	/DISCARD/ : { *(.comment .note.* .eh_frame .interp .dynamic .dynsym .dynstr .hash .gnu.hash) }
}
