// The forms that a thread's registers come in. Vector state is left alone.
#pragma once

#include <ucontext.h>

#include "cache/state.h"

enum { TRAP_FLAG = 0x100 };

void context_from_frame(dr_mcontext_t *context, const struct hook *hook, uint64_t pc);
void context_to_frame(const dr_mcontext_t *context, struct hook *hook);
// Returns the pc.
uint64_t frame_from_signal(struct hook *hook, const ucontext_t *signal);
void frame_to_signal(const struct hook *hook, uint64_t pc, ucontext_t *signal);
