// What trampolines run at their points: calls of handlers and of the agent's hooks, as protocol/controller.h
// has them.
#pragma once

#include "patch/plan/plan.h"
#include "protocol/controller.h"

// Something to call, with a slot in the arena that holds its address in case it is far away.
struct callee {
	uint64_t address, slot;
};

// Emits the slot.
struct callee glue_callee(struct trampolines *out, uint64_t address);
// The same for each hook of the agent that is mapped at the address.
void glue_hooks(struct trampolines *out, const struct agent_header *image, uint64_t address,
		struct callee hooks_ret[HOOK_COUNT]);

void glue_plain_call(struct trampolines *out, const struct callee *callee);
void glue_call(struct trampolines *out, const struct callee *callee, uint32_t operand);
// Around the calls at a PLACE_INSTRUCTION: they get INNER_DROP_BYTES of distance, and a clear direction flag.
void glue_step_aside(struct trampolines *out, const struct patch_point *at);
void glue_step_back(struct trampolines *out, const struct patch_point *at);
void glue_jump(struct trampolines *out, const struct callee *callee);
void glue_replace_return(struct trampolines *out, uint64_t address, const struct callee *hook,
			 uint32_t operand);
// Jumps to the function's stand-in, if the hook names one.
void glue_stand_in(struct trampolines *out, const struct callee *hook);
// For the one of a function's system calls that is at the point, if any. `hooks` is indexed by enum
// agent_hook.
void glue_syscalls(struct trampolines *out, const struct patch_point *at, const struct syscall_site *sites,
		   size_t count, const struct callee *hooks);
// As glue_call, with the return address on top of the stack; but not if that is in the `struct
// refused_callers`.
void glue_call_unless_refused(struct trampolines *out, uint64_t address, uint64_t table,
			      const struct callee *callee, uint32_t operand);
