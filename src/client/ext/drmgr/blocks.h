#pragma once

#include "drmgr.h"

// For an insertion callback that has nothing to do unless another asks, and so alone needs no code cache.
bool blocks_add_passive(drmgr_insertion_cb_t func, const char *name, int priority);
void blocks_remove_passive(drmgr_insertion_cb_t func);

// In the insertion phase, the instruction whose turn it is; otherwise NULL.
instr_t *blocks_current_instr(void *drcontext);
// Whether code that goes before `where` then follows that instruction.
bool blocks_is_after_current(void *drcontext, instr_t *where);
