// Bytes that never run and that nothing refers to, where a jump may be put.
#pragma once

#include "patch/analysis/body.h"

// Whether some bytes that follow an instruction of the part are padding, and unclaimed.
bool padding_is_free(struct body *body, const struct part *part, uint64_t address, size_t size);
// Finds room for a jump within reach of a hop at an address. A thorough search also looks within neighbours,
// which takes analysing them.
bool padding_find_island(struct body *body, uint64_t hop, bool is_thorough, uint64_t *island_ret);
