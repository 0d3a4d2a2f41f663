/* The agent as one flat image: code and constants, then zeroed data. It needs no relocation. */
ENTRY(image_start)
PHDRS {
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
}
SECTIONS {
	. = 0;
	.text : { KEEP(*(.header)) *(.text .text.*) *(.rodata .rodata.*) } :text
	.eh_frame_hdr : { unwind_index = .; *(.eh_frame_hdr) }
	.eh_frame : { KEEP(*(.eh_frame)) LONG(0) }
	.stubs : { *(.stubs) . = ALIGN(4096); }
	text_end = .;
	.bss : { *(.bss .bss.* COMMON) . = ALIGN(4096); } :data
	image_end = .;
	.unsupported : { *(.data .data.* .got .got.plt .rela.*) }
	ASSERT(SIZEOF(.unsupported) == 0, "the agent can have neither initialised variables nor tables of pointers")
	/DISCARD/ : { *(.comment .note.* .interp .dynamic .dynsym .dynstr .hash .gnu.hash) }
}
