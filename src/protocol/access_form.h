// How an instruction reaches memory, in one word, which the controller works out for the agent.
#pragma once

#include <stdint.h>

enum { FORM_NO_REGISTER = 16, FORM_PC = 17 };

// All zeros is an instruction that is unknown, or that reaches no memory.
union access_form {
	struct {
		int64_t displacement : 32;
		uint64_t size : 4;            // of the instruction
		uint64_t width_shift : 3;     // of the access
		uint64_t base : 5, index : 5; // x86's own numbers, or one of the above
		uint64_t scale_shift : 2;
		uint64_t has_address : 1; // the registers, as they are afterwards, say just which bytes
		uint64_t reads : 1, writes : 1;
		uint64_t is_string : 1, repeats : 1;
		uint64_t is_call : 1, is_jump : 1;
	};
	int64_t word;
};
