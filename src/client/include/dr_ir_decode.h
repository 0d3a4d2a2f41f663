// From machine code to instructions. Those that return an address give the next instruction's, or NULL if the
// bytes are no instruction. The bytes must be readable.
#pragma once

#include "dr_ir_instrlist.h"

// The instruction must be fresh from instr_create(), instr_init() or instr_reset().
DR_API byte *decode(void *drcontext, byte *pc, instr_t *instr);
// The same.
DR_API byte *decode_cti(void *drcontext, byte *pc, instr_t *instr);
// For bytes that belong at `orig_pc`, which becomes the translation.
DR_API byte *decode_from_copy(void *drcontext, byte *copy_pc, byte *orig_pc, instr_t *instr);
// Up to and with the first control transfer, system call or interrupt.
DR_API instrlist_t *decode_as_bb(void *drcontext, byte *start_pc);
DR_API byte *decode_next_pc(void *drcontext, byte *pc);
DR_API byte *decode_eflags_usage(void *drcontext, byte *pc, uint *usage, dr_opnd_query_flags_t flags);
DR_API app_pc decode_memory_reference_size(void *drcontext, app_pc pc, uint *size_in_bytes);
// The length, or 0. `rip_rel_pos` gets the offset of a pc-relative displacement, or 0. Both may be NULL.
DR_API int decode_sizeof(void *drcontext, byte *pc, int *num_prefixes, uint *rip_rel_pos);
// The same, but a direct branch's distance counts too.
DR_API int decode_sizeof_ex(void *drcontext, byte *pc, int *num_prefixes, uint *rip_rel_pos);
DR_API const char *decode_opcode_name(int opcode);

// 32-bit code is not supported: asking for it is a misuse.
DR_API bool set_x86_mode(void *drcontext, bool x86);
DR_API bool get_x86_mode(void *drcontext);
// On x86 the address itself.
DR_API app_pc dr_app_pc_as_jump_target(dr_isa_mode_t isa_mode, app_pc pc);
DR_API app_pc dr_app_pc_as_load_target(dr_isa_mode_t isa_mode, app_pc pc);
