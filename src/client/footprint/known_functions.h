// Functions whose needs their code does not show, or shows to be more than they are.
#pragma once

#include "client/host/sites.h"

struct known_function {
	void (*function)(void);
	enum needs needs;
	uint16_t passes_on; // the argument registers, by GPR_BIT(), that may point to memory which it uses
	bool never_returns;
};

// Or NULL.
const struct known_function *known_function_at(uint64_t address);
