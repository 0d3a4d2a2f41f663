// drmgr's part in building blocks. Include drmgr.h.
//
// Each block goes through five phases: the program's code is changed, it is analysed, code is inserted before
// each instruction in turn, and that code is itself changed, and then looked at.
#pragma once

#include "drmgr.h"

typedef enum {
	DRMGR_PHASE_NONE,
	DRMGR_PHASE_APP2APP,
	DRMGR_PHASE_ANALYSIS,
	DRMGR_PHASE_INSERTION,
	DRMGR_PHASE_INSTRU2INSTRU,
	DRMGR_PHASE_META_INSTRU,
} drmgr_bb_phase_t;

typedef dr_emit_flags_t (*drmgr_xform_cb_t)(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
					    bool translating);
// What it stores, the later callbacks of the same registration get for this block.
typedef dr_emit_flags_t (*drmgr_analysis_cb_t)(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
					       bool translating, void **user_data);
typedef drmgr_analysis_cb_t drmgr_app2app_ex_cb_t;
typedef dr_emit_flags_t (*drmgr_ilist_ex_cb_t)(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
					       bool translating, void *user_data);
typedef dr_emit_flags_t (*drmgr_insertion_cb_t)(void *drcontext, void *tag, instrlist_t *bb, instr_t *inst,
						bool for_trace, bool translating, void *user_data);
typedef drmgr_insertion_cb_t drmgr_opcode_insertion_cb_t;

DR_API bool drmgr_register_bb_app2app_event(drmgr_xform_cb_t func, drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_app2app_event(drmgr_xform_cb_t func);
// Either function may be NULL, and either unregisters the pair.
DR_API bool drmgr_register_bb_instrumentation_event(drmgr_analysis_cb_t analysis_func,
						    drmgr_insertion_cb_t insertion_func,
						    drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_instrumentation_event(drmgr_analysis_cb_t func);
DR_API bool drmgr_unregister_bb_insertion_event(drmgr_insertion_cb_t func);
// In the insertion phase, for instructions with that opcode.
DR_API bool drmgr_register_opcode_instrumentation_event(drmgr_opcode_insertion_cb_t func, int opcode,
							drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_opcode_instrumentation_event(drmgr_opcode_insertion_cb_t func, int opcode);
DR_API bool drmgr_register_bb_instru2instru_event(drmgr_xform_cb_t func, drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_instru2instru_event(drmgr_xform_cb_t func);
DR_API bool drmgr_register_bb_meta_instru_event(drmgr_xform_cb_t func, drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_meta_instru_event(drmgr_xform_cb_t func);

// Callbacks for several phases that share their user data. Any may be NULL.
typedef struct _drmgr_instru_events_t {
	size_t struct_size;
	drmgr_app2app_ex_cb_t app2app_func;
	drmgr_ilist_ex_cb_t analysis_func;
	drmgr_insertion_cb_t insertion_func;
	drmgr_ilist_ex_cb_t instru2instru_func;
	drmgr_ilist_ex_cb_t meta_instru_func;
} drmgr_instru_events_t;

DR_API bool drmgr_register_bb_instrumentation_all_events(drmgr_instru_events_t *events,
							 drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_instrumentation_all_events(drmgr_instru_events_t *events);
DR_API bool drmgr_register_bb_instrumentation_ex_event(drmgr_app2app_ex_cb_t app2app_func,
						       drmgr_ilist_ex_cb_t analysis_func,
						       drmgr_insertion_cb_t insertion_func,
						       drmgr_ilist_ex_cb_t instru2instru_func,
						       drmgr_priority_t *priority);
DR_API bool drmgr_unregister_bb_instrumentation_ex_event(drmgr_app2app_ex_cb_t app2app_func,
							 drmgr_ilist_ex_cb_t analysis_func,
							 drmgr_insertion_cb_t insertion_func,
							 drmgr_ilist_ex_cb_t instru2instru_func);

DR_API drmgr_bb_phase_t drmgr_current_bb_phase(void *drcontext);
// As the list was when the insertion phase began.
DR_API bool drmgr_is_first_instr(void *drcontext, instr_t *instr);
DR_API bool drmgr_is_first_nonlabel_instr(void *drcontext, instr_t *instr);
DR_API bool drmgr_is_last_instr(void *drcontext, instr_t *instr);
// True in the insertion phase. On x86 nothing is predicated in any case.
DR_API bool drmgr_disable_auto_predication(void *drcontext, instrlist_t *ilist);

// Inline access to thread and context storage. `scratch` may be changed.
DR_API bool drmgr_insert_read_tls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where,
					reg_id_t reg);
DR_API bool drmgr_insert_write_tls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where,
					 reg_id_t reg, reg_id_t scratch);
DR_API bool drmgr_insert_read_cls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where,
					reg_id_t reg);
DR_API bool drmgr_insert_write_cls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where,
					 reg_id_t reg, reg_id_t scratch);

enum { DRMGR_NOTE_NONE };

// The first of `size` values for instr_set_note() that nobody else gets, or DRMGR_NOTE_NONE.
DR_API ptr_uint_t drmgr_reserve_note_range(size_t size);

// Emulation: labels around code that stands for one of the program's instructions.

typedef enum {
	DR_EMULATE_REST_OF_BLOCK = 1,  // so it needs no end label
	DR_EMULATE_IS_FIRST_INSTR = 2, // set by drmgr_in_emulation_region() at the start label
	DR_EMULATE_INSTR_ONLY = 4,     // the new code's memory operands are the ones to look at
} dr_emulate_options_t;

typedef struct _emulated_instr_t {
	size_t size; // of this structure; set it first
	app_pc pc;
	instr_t *instr;
	dr_emulate_options_t flags;
} emulated_instr_t;

// The label takes `instr->instr`, which must be out of any list by the time that the label is freed.
DR_API bool drmgr_insert_emulation_start(void *drcontext, instrlist_t *ilist, instr_t *where,
					 emulated_instr_t *instr);
DR_API void drmgr_insert_emulation_end(void *drcontext, instrlist_t *ilist, instr_t *where);
DR_API bool drmgr_is_emulation_start(instr_t *instr);
DR_API bool drmgr_is_emulation_end(instr_t *instr);
DR_API bool drmgr_get_emulated_instr_data(instr_t *instr, emulated_instr_t *emulated);
// For the insertion phase. The last two give the instruction whose execution, or whose operands, a tool
// should record at this point; or NULL.
DR_API bool drmgr_in_emulation_region(void *drcontext, const emulated_instr_t **emulation_info);
DR_API instr_t *drmgr_orig_app_instr_for_fetch(void *drcontext);
DR_API instr_t *drmgr_orig_app_instr_for_operands(void *drcontext);
