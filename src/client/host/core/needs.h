// What must be saved or switched before code of ours or of a client's may run in the program's place.
#pragma once

// What such code may do, beyond using the general registers and its stack. Less is quicker.
enum needs {
	NEEDS_XMM = 1,     // change xmm0-15, or read or write them in the context
	NEEDS_CONTEXT = 2, // write the context, which must then be put back if it faults
	NEEDS_FLOAT = 4,   // use MXCSR or the x87 unit
	NEEDS_WIDE = 8,    // change wider vector registers
	NEEDS_LIBC = 16,   // use %fs, or call the C library: see thread_open()
	NEEDS_ALL = 31,
};
