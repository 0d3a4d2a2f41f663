// From instructions to machine code.
#pragma once

#include "dr_ir_opnd.h"

enum { MAX_INSTR_LENGTH = 17, MAX_SRC_OPNDS = 8, MAX_DST_OPNDS = 8 };

// Only DR_ISA_AMD64 can be set.
typedef enum _dr_isa_mode_t {
	DR_ISA_IA32,
	DR_ISA_X86 = DR_ISA_IA32,
	DR_ISA_AMD64,
	DR_ISA_ARM_A32,
	DR_ISA_ARM_THUMB,
	DR_ISA_ARM_A64,
	DR_ISA_RV64,
	DR_ISA_REGDEPS,
} dr_isa_mode_t;

DR_API bool dr_set_isa_mode(void *drcontext, dr_isa_mode_t mode, dr_isa_mode_t *old_mode);
DR_API dr_isa_mode_t dr_get_isa_mode(void *drcontext);

// Whatever the distance to its targets.
DR_API bool instr_is_encoding_possible(instr_t *instr);

// These write at `copy_pc` code that is to run at `final_pc`, and return the end of what they wrote. NULL
// means that an instruction has no encoding, that an address is out of reach, or that `max_pc` (if given)
// would be passed.
DR_API byte *instr_encode_to_copy(void *drcontext, instr_t *instr, byte *copy_pc, byte *final_pc);
DR_API byte *instr_encode(void *drcontext, instr_t *instr, byte *pc);
// Operands may name instructions of the list only with `has_instr_jmp_targets`.
DR_API byte *instrlist_encode_to_copy(void *drcontext, instrlist_t *ilist, byte *copy_pc, byte *final_pc,
				      byte *max_pc, bool has_instr_jmp_targets);
DR_API byte *instrlist_encode(void *drcontext, instrlist_t *ilist, byte *pc, bool has_instr_jmp_targets);
