#include "client/cache/contexts.h"

static const uint8_t in_signal[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
				     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };

uint64_t frame_from_signal(struct hook *hook, const ucontext_t *signal)
{
	for (size_t i = 0; i < COUNT(in_signal); i++)
		hook->registers.value[i] = (uint64_t)signal->uc_mcontext.gregs[in_signal[i]];
	hook->flags = (uint64_t)signal->uc_mcontext.gregs[REG_EFL];
	return (uint64_t)signal->uc_mcontext.gregs[REG_RIP];
}

void frame_to_signal(const struct hook *hook, uint64_t pc, ucontext_t *signal)
{
	for (size_t i = 0; i < COUNT(in_signal); i++)
		signal->uc_mcontext.gregs[in_signal[i]] = (greg_t)hook->registers.value[i];
	signal->uc_mcontext.gregs[REG_EFL] = (greg_t)hook->flags;
	signal->uc_mcontext.gregs[REG_RIP] = (greg_t)pc;
}
