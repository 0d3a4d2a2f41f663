// Lists of instructions. A list owns its instructions.
#pragma once

#include "dr_ir_instr.h"

// Use the functions, not the fields.
struct _instrlist_t {
	instr_t *first, *last;
	app_pc translation_target, fall_through_target, return_target;
	dr_pred_type_t auto_predicate;
};

DR_API instrlist_t *instrlist_create(void *drcontext);
DR_API void instrlist_init(instrlist_t *ilist);
// It must be empty.
DR_API void instrlist_destroy(void *drcontext, instrlist_t *ilist);
DR_API void instrlist_clear(void *drcontext, instrlist_t *ilist);
DR_API void instrlist_clear_and_destroy(void *drcontext, instrlist_t *ilist);
// Operands that name instructions of the list name their copies. Only one thread at a time may clone a list.
DR_API instrlist_t *instrlist_clone(void *drcontext, instrlist_t *ilist);

// clang-format off
static inline instr_t *instrlist_first(instrlist_t *ilist) { return ilist->first; }
static inline instr_t *instrlist_last(instrlist_t *ilist) { return ilist->last; }
// clang-format on
DR_API instr_t *instrlist_first_app(instrlist_t *ilist);
DR_API instr_t *instrlist_first_nonlabel(instrlist_t *ilist);
DR_API instr_t *instrlist_last_app(instrlist_t *ilist);

// These take an instruction and all that follow it. Before NULL is at the end, and after NULL at the start.
DR_API void instrlist_append(instrlist_t *ilist, instr_t *instr);
DR_API void instrlist_prepend(instrlist_t *ilist, instr_t *instr);
DR_API void instrlist_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
DR_API void instrlist_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr);
// What these take out is the caller's to destroy.
DR_API instr_t *instrlist_replace(instrlist_t *ilist, instr_t *old_instr, instr_t *new_instr);
DR_API void instrlist_remove(instrlist_t *ilist, instr_t *instr);
// Takes out the instruction and all that follow it.
DR_API void instrlist_cut(instrlist_t *ilist, instr_t *instr);

// While it is set, instructions that are added without a translation get this one.
DR_API void instrlist_set_translation_target(instrlist_t *ilist, app_pc pc);
DR_API app_pc instrlist_get_translation_target(instrlist_t *ilist);
// It is only kept: x86 cannot predicate what is inserted.
DR_API void instrlist_set_auto_predicate(instrlist_t *ilist, dr_pred_type_t predicate);
DR_API dr_pred_type_t instrlist_get_auto_predicate(instrlist_t *ilist);
// For a block: where it goes on if its last instruction does not branch, and what its last call pushes.
DR_API bool instrlist_set_fall_through_target(instrlist_t *bb, app_pc target);
DR_API bool instrlist_set_return_target(instrlist_t *bb, app_pc target);
