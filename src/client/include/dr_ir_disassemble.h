// Instructions as text.
#pragma once

#include "dr_ir_instrlist.h"

typedef enum {
	DR_DISASM_DR = 0, // sources -> destinations, with the implicit ones
	DR_DISASM_INTEL = 0x1,
	DR_DISASM_ATT = 0x2,
	DR_DISASM_STRICT_INVALID = 0x4, // bytes that are no instruction are never guessed at: always so
	DR_DISASM_NO_OPND_SIZE = 0x8,   // for DR_DISASM_DR: no [4byte] after operands in memory
	DR_DISASM_ARM = 0x10,           // these two are for other processors, and a misuse here
	DR_DISASM_RISCV = 0x20,
} dr_disasm_flags_t;

// For the whole process, in place of what -syntax_intel, -syntax_att or -disasm_mask said.
DR_API void disassemble_set_syntax(dr_disasm_flags_t flags);

// These print a line, and return the next instruction's address, or NULL if the bytes are no instruction.
DR_API byte *disassemble(void *drcontext, byte *pc, file_t file);
DR_API byte *disassemble_with_info(void *drcontext, byte *pc, file_t file, bool show_pc, bool show_bytes);
DR_API byte *disassemble_from_copy(void *drcontext, byte *copy_pc, byte *orig_pc, file_t file, bool show_pc,
				   bool show_bytes);
DR_API byte *disassemble_to_buffer(void *drcontext, byte *pc, byte *orig_pc, bool show_pc, bool show_bytes,
				   char *buffer, size_t size, int *printed);

// These add no newline. A buffer's text is cut to fit, and its length is returned.
DR_API void instr_disassemble(void *drcontext, instr_t *instr, file_t file);
DR_API size_t instr_disassemble_to_buffer(void *drcontext, instr_t *instr, char *buffer, size_t size);
DR_API void opnd_disassemble(void *drcontext, opnd_t opnd, file_t file);
DR_API size_t opnd_disassemble_to_buffer(void *drcontext, opnd_t opnd, char *buffer, size_t size);

DR_API void instrlist_disassemble(void *drcontext, app_pc tag, instrlist_t *ilist, file_t file);

// A line that begins with the message; an instruction's has its address too.
DR_API void dr_print_instr(void *drcontext, file_t f, instr_t *instr, const char *msg);
DR_API void dr_print_opnd(void *drcontext, file_t f, opnd_t opnd, const char *msg);
