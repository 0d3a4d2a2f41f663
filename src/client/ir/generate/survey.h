// Finds out what instructions there are, by having Zydis decode every opcode in every map.
#pragma once

#include "client/ir/meaning.h"

// Plainer encodings come first: no prefix before any, legacy before VEX before EVEX, memory before registers.
void survey_instructions(void (*visit)(const struct meaning *meaning));
