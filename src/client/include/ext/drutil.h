// drutil helps to trace memory accesses.
#pragma once

#include "drmgr.h"

DR_API bool drutil_init(void);
DR_API void drutil_exit(void);

// Puts the address of a memory operand into `dst`, and may change `scratch`; both have 64 bits. For an
// operand of the program's instruction at `where`, that is from the program's values, whatever drreg has lent
// out. False for a gather or scatter: see drx_expand_scatter_gather().
DR_API bool drutil_insert_get_mem_addr(void *drcontext, instrlist_t *bb, instr_t *where, opnd_t memref,
				       reg_id_t dst, reg_id_t scratch);
DR_API bool drutil_insert_get_mem_addr_ex(void *drcontext, instrlist_t *bb, instr_t *where, opnd_t memref,
					  reg_id_t dst, reg_id_t scratch, bool *scratch_used);
// Right for `enter` and the xsave family too. For a string instruction, of one element.
DR_API uint drutil_opnd_mem_size_in_bytes(opnd_t memref, instr_t *inst);

// For the app2app phase. Ends the block before a repeated string instruction, or if it begins with one, makes
// it a loop that runs the block once for each element. The results may be NULL.
DR_API bool drutil_expand_rep_string(void *drcontext, instrlist_t *bb);
DR_API bool drutil_expand_rep_string_ex(void *drcontext, instrlist_t *bb, bool *expanded, instr_t **stringop);
DR_API bool drutil_instr_is_stringop_loop(instr_t *inst);
