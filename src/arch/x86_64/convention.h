// The general registers, and where calling conventions put integers.
#pragma once

#include <stdint.h>

// In the numbering of the instruction encoding.
enum gpr { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, GPR_COUNT };

#define GPR_BIT(r) (1U << (r))

enum {
	RED_ZONE_BYTES = 128,
	STACK_ALIGNMENT = 16,
	SYSV_CALLEE_SAVED =
		GPR_BIT(RBX) | GPR_BIT(RBP) | GPR_BIT(R12) | GPR_BIT(R13) | GPR_BIT(R14) | GPR_BIT(R15),
	SYSV_CALLER_SAVED = 0xffff & ~SYSV_CALLEE_SAVED & ~GPR_BIT(RSP),
	GO_G_REGISTER = R14,
};

// Arguments past the registers lie above the return address, eight bytes each.
struct calling_convention {
	uint8_t arguments[9];
	uint8_t argument_count;
	uint8_t result;
};

extern const struct calling_convention sysv_convention;
extern const struct calling_convention go_convention; // ABIInternal

// GPR_COUNT if the number is not that of a general register.
enum gpr gpr_from_dwarf(uint32_t number);
uint32_t gpr_to_dwarf(enum gpr which);
