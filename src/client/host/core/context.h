// Between the agent's registers and a client's.
#pragma once

#include "dr_defines.h"
#include "protocol/thread.h"

enum { CONTEXT_SP = 4 };

// A context has the first eight in the reverse of x86's own order.
static inline reg_t *context_register(dr_mcontext_t *context, int number)
{
	return (reg_t *)((char *)context + offsetof(dr_mcontext_t, xdi)) + (number < 8 ? 7 - number : number);
}

static inline void context_from_hook(dr_mcontext_t *context, const struct hook *hook)
{
	context->size = sizeof(*context);
	context->flags = DR_MC_INTEGER | DR_MC_CONTROL;
	for (int i = 0; i < 16; i++)
		*context_register(context, i) = hook->registers.value[i];
	context->xflags = flags_of_hook(hook);
}

static inline void context_to_registers(const dr_mcontext_t *context, struct registers *registers)
{
	for (int i = 0; i < 16; i++)
		registers->value[i] = *context_register((dr_mcontext_t *)context, i);
}

static inline void context_to_hook(const dr_mcontext_t *context, struct hook *hook)
{
	context_to_registers(context, &hook->registers);
	hook->flags = (context->xflags & 0xff) << 8 | (context->xflags >> OVERFLOW_FLAG_SHIFT & 1);
}
