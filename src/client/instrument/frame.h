// The frame that a full clean call builds on the thread's own stack: a dr_mcontext_t, and more. Inserted code
// pushes a word of these bits and calls clean_call_enter, which returns with %rsp at the frame and only %rax
// and the flags changed. With %rsp there again, clean_call_leave puts all else back.
#pragma once

// Those of `enum needs`, and two more.
#define SAVES_XMM 1
#define SAVES_MXCSR 4
#define SAVES_YMM 8
#define OPENS_THREAD 16
#define SAVES_X87 32
#define SAVES_ZMM 64

#define FRAME_FLAGS 8
#define FRAME_RDI 16
#define FRAME_RSP 40
#define FRAME_RAX 72
#define FRAME_XFLAGS 144
#define FRAME_PC 152
#define FRAME_SIMD 208
#define FRAME_OPMASK 2256
#define FRAME_CONTEXT_BYTES 2320
#define FRAME_MXCSR 2320
#define FRAME_X87 2336
#define FRAME_RETURN 2848
#define FRAME_SAVES 2856
#define FRAME_BYTES 2864

#define FRAME_GS_CONTEXT 0x28
#define FRAME_GS_PROGRAM_SP 0x1018

#ifndef __ASSEMBLER__
void clean_call_enter(void);
void clean_call_leave(void);
#endif
