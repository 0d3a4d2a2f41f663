// Inserting code into lists. What these add is meta, and goes before `where`, or at the end if that is NULL.
#pragma once

#include "dr_ir_macros.h"

DR_API void instrlist_meta_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
DR_API void instrlist_meta_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
DR_API void instrlist_meta_append(instrlist_t *ilist, instr_t *instr);
// For an instruction with a translation, whose fault is then the program's at that address.
DR_API void instrlist_meta_fault_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
DR_API void instrlist_meta_fault_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
DR_API void instrlist_meta_fault_append(instrlist_t *ilist, instr_t *instr);

// Notes from here up are the runtime's.
#define DR_NOTE_FIRST_RESERVED 0xffffffffffff0000ULL
// On the label that follows a clean call.
#define DR_NOTE_CLEAN_CALL_END (DR_NOTE_FIRST_RESERVED + 4)
// On a label where drreg is to have the program's values in all registers.
#define DR_NOTE_REG_BARRIER (DR_NOTE_FIRST_RESERVED + 5)

// Values of 64 bits. `first` and `last` may be NULL; `*last` is NULL if one instruction did.

DR_API void instrlist_insert_mov_immed_ptrsz(void *drcontext, ptr_int_t val, opnd_t dst, instrlist_t *ilist,
					     instr_t *where, instr_t **first, instr_t **last);
DR_API void instrlist_insert_push_immed_ptrsz(void *drcontext, ptr_int_t val, instrlist_t *ilist,
					      instr_t *where, instr_t **first, instr_t **last);
// The address at which `src_inst` will be encoded. No estimate is needed.
DR_API void instrlist_insert_mov_instr_addr(void *drcontext, instr_t *src_inst, byte *encode_estimate,
					    opnd_t dst, instrlist_t *ilist, instr_t *where, instr_t **first,
					    instr_t **last);
DR_API void instrlist_insert_push_instr_addr(void *drcontext, instr_t *src_inst, byte *encode_estimate,
					     instrlist_t *ilist, instr_t *where, instr_t **first,
					     instr_t **last);

// Each thread's spill slots. The runtime uses none of them, and puts none back at a fault: drreg does that.

// clang-format off
typedef enum {
	SPILL_SLOT_1, SPILL_SLOT_2, SPILL_SLOT_3, SPILL_SLOT_4, SPILL_SLOT_5, SPILL_SLOT_6, SPILL_SLOT_7,
	SPILL_SLOT_8, SPILL_SLOT_9, SPILL_SLOT_10, SPILL_SLOT_11, SPILL_SLOT_12, SPILL_SLOT_13, SPILL_SLOT_14,
	SPILL_SLOT_15, SPILL_SLOT_16, SPILL_SLOT_17, SPILL_SLOT_MAX = SPILL_SLOT_17,
} dr_spill_slot_t;
// clang-format on

DR_API void dr_save_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg,
			dr_spill_slot_t slot);
DR_API void dr_restore_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg,
			   dr_spill_slot_t slot);
DR_API dr_spill_slot_t dr_max_opnd_accessible_spill_slot(void);
DR_API opnd_t dr_reg_spill_slot_opnd(void *drcontext, dr_spill_slot_t slot);
DR_API reg_t dr_read_saved_reg(void *drcontext, dr_spill_slot_t slot);
DR_API void dr_write_saved_reg(void *drcontext, dr_spill_slot_t slot, reg_t value);

// The six arithmetic flags are kept in %rax. These two keep its own value in the slot meanwhile.
DR_API void dr_save_arith_flags(void *drcontext, instrlist_t *ilist, instr_t *where, dr_spill_slot_t slot);
DR_API void dr_restore_arith_flags(void *drcontext, instrlist_t *ilist, instr_t *where, dr_spill_slot_t slot);
DR_API void dr_save_arith_flags_to_xax(void *drcontext, instrlist_t *ilist, instr_t *where);
DR_API void dr_restore_arith_flags_from_xax(void *drcontext, instrlist_t *ilist, instr_t *where);
// `reg` must be DR_REG_XAX.
DR_API void dr_save_arith_flags_to_reg(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg);
DR_API void dr_restore_arith_flags_from_reg(void *drcontext, instrlist_t *ilist, instr_t *where,
					    reg_id_t reg);
// A flags register with the six taken from such a value of %rax.
DR_API reg_t dr_merge_arith_flags(reg_t cur_xflags, reg_t saved_xflag);

// `buf` is of OPSZ_512, and aligned to 16 bytes. Saving also resets the x87 unit.
DR_API void dr_insert_save_fpstate(void *drcontext, instrlist_t *ilist, instr_t *where, opnd_t buf);
DR_API void dr_insert_restore_fpstate(void *drcontext, instrlist_t *ilist, instr_t *where, opnd_t buf);

// Thread storage: the field of dr_get_tls_field(), and the slots of dr_raw_tls_calloc().

DR_API void dr_insert_read_tls_field(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg);
DR_API void dr_insert_write_tls_field(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg);
DR_API opnd_t dr_raw_tls_opnd(void *drcontext, reg_id_t tls_register, uint tls_offs);
DR_API void dr_insert_read_raw_tls(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t tls_register,
				   uint tls_offs, reg_id_t reg);
DR_API void dr_insert_write_raw_tls(void *drcontext, instrlist_t *ilist, instr_t *where,
				    reg_id_t tls_register, uint tls_offs, reg_id_t reg);
// The base that the program has for a segment.
DR_API bool dr_insert_get_seg_base(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t seg,
				   reg_id_t reg);
// No register is kept from the program: these give DR_REG_NULL and false.
DR_API reg_id_t dr_get_stolen_reg(void);
DR_API bool dr_insert_get_stolen_reg_value(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t reg);
DR_API bool dr_insert_set_stolen_reg_value(void *drcontext, instrlist_t *ilist, instr_t *instr, reg_id_t reg);

// Clean calls run a C function on the thread's own stack, and leave the program's state as it was. An
// argument is an integer, an address, a general register, or up to 8 bytes of memory; the last two are
// extended with zeros. If reading the memory faults, the program's next instruction does.

typedef enum {
	DR_CLEANCALL_SAVE_FLOAT = 0x1, // the x87 and MMX state, even if the x87 stack is empty
	// Leave to go without saving these.
	DR_CLEANCALL_NOSAVE_FLAGS = 0x2,
	DR_CLEANCALL_NOSAVE_XMM = 0x4,
	DR_CLEANCALL_NOSAVE_XMM_NONPARAM = 0x8,
	DR_CLEANCALL_NOSAVE_XMM_NONRET = 0x10,
	DR_CLEANCALL_INDIRECT = 0x20, // the list may be encoded at any address
	DR_CLEANCALL_ALWAYS_OUT_OF_LINE = 0x80,
	// The arguments and dr_get_mcontext() see the program's values in registers that drreg has reserved.
	DR_CLEANCALL_READS_APP_CONTEXT = 0x100,
	// dr_set_mcontext() changes those values.
	DR_CLEANCALL_WRITES_APP_CONTEXT = 0x200,
	DR_CLEANCALL_MULTIPATH = 0x400, // inserted code may jump over it, which is always allowed
} dr_cleancall_save_t;

DR_API void dr_insert_clean_call(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
				 bool save_fpstate, uint num_args, ...);
DR_API void dr_insert_clean_call_ex(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
				    dr_cleancall_save_t save_flags, uint num_args, ...);
DR_API void dr_insert_clean_call_ex_varg(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
					 dr_cleancall_save_t save_flags, uint num_args, opnd_t *args);
// Runs as each is about to be inserted before `where`, a label with DR_NOTE_CLEAN_CALL_END.
DR_API void dr_register_clean_call_insertion_event(void (*func)(void *drcontext, instrlist_t *ilist,
								instr_t *where,
								dr_cleancall_save_t call_flags));
DR_API bool dr_unregister_clean_call_insertion_event(void (*func)(void *drcontext, instrlist_t *ilist,
								  instr_t *where,
								  dr_cleancall_save_t call_flags));

// Clean calls before a branch. The callee gets the branch's address and its target.
DR_API void dr_insert_call_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee);
DR_API void dr_insert_ubr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee);
DR_API void dr_insert_mbr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee,
					  dr_spill_slot_t scratch_slot);
// And then whether it is taken, as an int.
DR_API void dr_insert_cbr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee);
// Its address, its target, the next address, whether it is taken, and `user_data` unless that is null.
DR_API void dr_insert_cbr_instrumentation_ex(void *drcontext, instrlist_t *ilist, instr_t *instr,
					     void *callee, opnd_t user_data);

// The parts of a clean call.

// Saves all state on the thread's own stack, which is then aligned, and returns the bytes that took. It
// changes %rax and the flags.
DR_API uint dr_prepare_for_call(void *drcontext, instrlist_t *ilist, instr_t *instr);
// First drops that many bytes from the stack.
DR_API void dr_cleanup_after_call(void *drcontext, instrlist_t *ilist, instr_t *where,
				  uint sizeof_param_area);
// Only the arguments and the call: nothing is saved. The second says whether the callee is within reach of
// `encode_pc`; if it is not, %r11 is changed.
DR_API void dr_insert_call(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee, uint num_args,
			   ...);
DR_API bool dr_insert_call_ex(void *drcontext, instrlist_t *ilist, instr_t *where, byte *encode_pc,
			      void *callee, uint num_args, ...);
// These change only %rsp. A function that is called between them alone may not use the C library.
DR_API void dr_swap_to_clean_stack(void *drcontext, instrlist_t *ilist, instr_t *where);
DR_API void dr_restore_app_stack(void *drcontext, instrlist_t *ilist, instr_t *where);
