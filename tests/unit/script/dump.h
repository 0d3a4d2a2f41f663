// The IR as text.
#pragma once

#include <stdio.h>

#include "script/compiled/ir.h"

// One instruction a line.
void ir_dump_function(const struct ir_program *program, const struct ir_function *function, FILE *out);
