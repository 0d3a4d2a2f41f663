// One stub for each return address that has been replaced. A trampoline jumps to its start, and its call goes on
// into the function. When that returns, the stub puts the real address back and runs the return probes.
#include "agent/core/offsets.h"

// DWARF for the caller's %rsp: ours, plus 8 once the push at bytes 4 to 9 is done.
#define CALLER_SP 0x77, 0, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22

	.section .stubs, "ax"
	.globl stubs
	.p2align 4
stubs:
	.cfi_startproc simple
	// libgcc tells frames apart by their CFA, so this one must differ from the caller's.
	.cfi_escape 0x0f, 13, CALLER_SP, 0x23, 4
	.cfi_escape 0x16, 7, 11, CALLER_SP
	// The return address is what the push reads: (rip & -16) + 10 + its displacement.
	.cfi_escape 0x16, 16, 14, 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 6, 0x12, 0x94, 4, 0x22, 0x23, 4, 0x06
	.set at, 0
	.rept STUB_COUNT
	call *STUB_RESUME_SLOT(%rsp)
	push real_returns+at(%rip)
	.byte 0xe9 // jmp rel32
	.long enter_stub_return - . - 4
	int3
	.set at, at + 8
	.endr
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
