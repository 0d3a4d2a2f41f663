// What one instruction does to the stack, the flags and registers that hold constants.
#pragma once

#include "arch/x86_64/decode.h"

enum { DEPTH_UNKNOWN = INT32_MIN, ALL_STATUS_FLAGS = 0x8d5, SYSCALL_NUMBER_GPR = RAX };

// How far below the return address the stack and frame pointers are, or DEPTH_UNKNOWN.
struct stack_depths {
	int32_t sp, fp;
};

// Steps over an instruction. A call is taken to have returned.
void depths_step(struct stack_depths *depths, const struct instruction *i);
// Whether it reads, writes or takes the address of the return address, given the depths before it.
bool touches_return_address(struct stack_depths depths, const struct instruction *i);
bool touches_red_zone(const struct instruction *i);
bool sets_frame_pointer(const struct instruction *i);

// The status flags that it overwrites whatever its operands hold.
unsigned flags_surely_written(const struct instruction *i);

// Whether it sets its first operand, a register, to a constant.
bool loads_constant(const struct instruction *i, int64_t *value_ret);
// Whether it copies its second operand to its first, both registers.
bool copies_register(const struct instruction *i);
// Whether a call may change the register.
bool is_clobbered_by_calls(unsigned gpr);
