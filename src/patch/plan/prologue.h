// Most entries can be patched without decoding the rest of their function: the scans that find branches from
// other functions find its own just as well.
#pragma once

#include "patch/analysis/body.h"

// Analyses just the instructions that a jump at the entry would cover, with `prologue` to stand for them.
// False if that is not enough to go by.
bool prologue_analyze(struct body *body, struct code_map *map, const struct function *function,
		      struct function *prologue);
