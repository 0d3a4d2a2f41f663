// Writes dr_ir_macros_x86.h.
#pragma once

#include "client/ir/meaning.h"

// Keeps a macro for the instruction, unless one of that name is known.
void macros_note(const struct meaning *meaning);
void macros_write(void);
// For the tests: a call of each macro, with operands that suit it.
void macros_write_calls(void);

const char *opcode_identifier(int opcode);
