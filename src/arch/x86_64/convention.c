#include "arch/x86_64/convention.h"

const struct calling_convention sysv_convention = {
	.arguments = { RDI, RSI, RDX, RCX, R8, R9 },
	.argument_count = 6,
	.result = RAX,
};

const struct calling_convention go_convention = {
	.arguments = { RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11 },
	.argument_count = 9,
	.result = RAX,
};

enum gpr gpr_from_dwarf(uint32_t number)
{
	static const uint8_t first_eight[] = { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP };
	if (number >= GPR_COUNT)
		return GPR_COUNT;
	return number < sizeof(first_eight) ? first_eight[number] : number;
}

uint32_t gpr_to_dwarf(enum gpr which)
{
	uint32_t number = 0;
	while (number < GPR_COUNT && gpr_from_dwarf(number) != which)
		number++;
	return number;
}
