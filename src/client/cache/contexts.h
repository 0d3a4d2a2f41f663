// The forms that a thread's registers come in. Vector state is left alone.
#pragma once

#include <ucontext.h>

#include "client/cache/store/state.h"
#include "client/host/core/context.h"

enum { TRAP_FLAG = 0x100 };

// The dispatcher's frame is a hook, but with all of the flags.
static inline void context_from_frame(dr_mcontext_t *context, const struct hook *frame, uint64_t pc)
{
	context_from_hook(context, frame);
	context->xflags = frame->flags;
	context->pc = (app_pc)pc;
}

static inline void context_to_frame(const dr_mcontext_t *context, struct hook *frame)
{
	context_to_registers(context, &frame->registers);
	frame->flags = context->xflags;
}

// Returns the pc.
uint64_t frame_from_signal(struct hook *hook, const ucontext_t *signal);
void frame_to_signal(const struct hook *hook, uint64_t pc, ucontext_t *signal);
