// The IR as text, for tests and debugging.
#pragma once

#include <stdio.h>

#include "script/compiled/ir.h"

// One instruction a line.
void ir_dump_function(const struct ir_program *program, const struct ir_function *function, FILE *out);
void ir_dump(const struct ir_program *program, FILE *out);
