// Lets the evaluator run code that was lowered for a probed process, by rewriting the instructions that only
// work there. In the pretended call, argument N is 0x1ffffff00 + N, DWARF register N is 0x2ffffff00 + N and
// the result is -2. The only memory that can be read is the word at address 4096, 0x8182838485868788, and not
// as a string. Shards are not pretended.
#pragma once

#include "script/compiled/ir.h"

void pretend_target(struct ir_program *program);
