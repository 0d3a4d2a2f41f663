// The frame that a full clean call builds on the thread's own stack. Inserted code pushes what is to be saved
// beyond the general registers and flags, and calls clean_call_enter. That returns with %rsp at the frame,
// and only %rax and the flags changed. With %rsp there again, clean_call_leave puts all else back.
#pragma once

#define FRAME_FLAGS 8
#define FRAME_RDI 16
#define FRAME_RSP 40
#define FRAME_XFLAGS 144
#define FRAME_PC 152
#define FRAME_CONTEXT_BYTES 2320
#define FRAME_RETURN 2448
#define FRAME_SAVES 2456

#define FRAME_GS_CONTEXT 0x28
#define FRAME_GS_PROGRAM_SP 0x1018

#ifndef __ASSEMBLER__
#include "client/host/core/vectors.h"

// Beside `enum needs`: the x87 registers, even if they look unused.
enum { SAVES_X87 = NEEDS_ALL + 1 };
// What is shifted by this is saved only if the callee calls clean_call_widen, which changes no register.
enum { SAVES_LATER_SHIFT = 8 };

struct call_frame {
	dr_mcontext_t context; // its `pc` is in the cache
	struct saved_units units;
	_Alignas(16) uint64_t return_address;
	uint64_t saves;
};

void clean_call_enter(void);
void clean_call_leave(void);
void clean_call_widen(void);
// Those call these if the low byte of `saves` is not 0.
void frame_save_more(struct call_frame *frame);
void frame_restore_more(struct call_frame *frame);
// For a redirection: puts back what the thread's frame has saved, if it has one, and then the context's
// vector registers, if it has those.
void frame_abandon(const dr_mcontext_t *context);
#endif
