// drreg lends general registers and the arithmetic flags to inserted code, and gives the program its own
// values back, also at a fault.
//
// In drmgr's insertion phase a reservation may span the program's instructions, and a value goes back only
// when the program needs it. `where` may also be the next instruction, for code that follows the current one.
// In other phases a value goes back at once, and a reservation must not span an instruction that uses it.
#pragma once

#include "drmgr.h"
#include "drvector.h"

typedef enum {
	DRREG_SUCCESS,
	DRREG_ERROR,
	DRREG_ERROR_INVALID_PARAMETER,
	DRREG_ERROR_FEATURE_NOT_AVAILABLE,
	DRREG_ERROR_REG_CONFLICT,
	DRREG_ERROR_IN_USE,
	DRREG_ERROR_OUT_OF_SLOTS, // never: each register has its own
	DRREG_ERROR_NO_APP_VALUE, // it was dead, and was not kept
} drreg_status_t;

// Insertion callbacks that use drreg must lie between the first two.
enum {
	DRMGR_PRIORITY_INSERT_DRREG_HIGH = -7500,
	DRMGR_PRIORITY_INSERT_DRREG_LOW = 7500,
	DRMGR_PRIORITY_FAULT_DRREG = -7500,
};

#define DRMGR_PRIORITY_NAME_DRREG_HIGH "drreg_high"
#define DRMGR_PRIORITY_NAME_DRREG_LOW "drreg_low"

typedef struct _drreg_options_t {
	size_t struct_size;
	uint num_spill_slots; // any number will do
	// Keeps dead values too. Those that a fault could show are kept in any case.
	bool conservative;
	// For a reservation that outlasts its block. Unless it returns true, that is a misuse.
	bool (*error_callback)(drreg_status_t status);
	bool do_not_sum_slots;
} drreg_options_t;

// These nest.
DR_API drreg_status_t drreg_init(drreg_options_t *ops);
DR_API drreg_status_t drreg_exit(void);
// The most values that were kept at one time.
DR_API drreg_status_t drreg_max_slots_used(uint *max);

// Registers. `reg_allowed` is NULL for any, or comes from drreg_init_and_fill_vector().

DR_API drreg_status_t drreg_reserve_register(void *drcontext, instrlist_t *ilist, instr_t *where,
					     drvector_t *reg_allowed, reg_id_t *reg);
// Only one that is dead, or whose value has been put away already.
DR_API drreg_status_t drreg_reserve_dead_register(void *drcontext, instrlist_t *ilist, instr_t *where,
						  drvector_t *reg_allowed, reg_id_t *reg);
DR_API drreg_status_t drreg_unreserve_register(void *drcontext, instrlist_t *ilist, instr_t *where,
					       reg_id_t reg);
// For drvector_delete().
DR_API drreg_status_t drreg_init_and_fill_vector(drvector_t *vec, bool allowed);
DR_API drreg_status_t drreg_set_vector_entry(drvector_t *vec, reg_id_t reg, bool allowed);
DR_API drreg_status_t drreg_is_register_dead(void *drcontext, reg_id_t reg, instr_t *inst, bool *dead);

// Flags. A tool's own do not last across the program's instructions.

DR_API drreg_status_t drreg_reserve_aflags(void *drcontext, instrlist_t *ilist, instr_t *where);
DR_API drreg_status_t drreg_unreserve_aflags(void *drcontext, instrlist_t *ilist, instr_t *where);
// The EFLAGS_READ_6 bits of those that are live.
DR_API drreg_status_t drreg_aflags_liveness(void *drcontext, instr_t *inst, uint *value);
DR_API drreg_status_t drreg_are_aflags_dead(void *drcontext, instr_t *inst, bool *dead);

// The program's values. Reservations stay as they are.

DR_API drreg_status_t drreg_get_app_value(void *drcontext, instrlist_t *ilist, instr_t *where,
					  reg_id_t app_reg, reg_id_t dst_reg);
// Of the registers in an operand. `swap` is not used on x86.
DR_API drreg_status_t drreg_restore_app_values(void *drcontext, instrlist_t *ilist, instr_t *where,
					       opnd_t opnd, reg_id_t *swap);
DR_API drreg_status_t drreg_restore_app_aflags(void *drcontext, instrlist_t *ilist, instr_t *where);
DR_API drreg_status_t drreg_restore_all(void *drcontext, instrlist_t *bb, instr_t *where);
// For code that may be jumped over. DR_REG_NULL means the flags. The program's value stays where it was kept,
// so nothing is needed at `where_respill`; a tool's value is lost. The results may be NULL.
DR_API drreg_status_t drreg_statelessly_restore_app_value(void *drcontext, instrlist_t *ilist, reg_id_t reg,
							  instr_t *where_restore, instr_t *where_respill,
							  bool *restore_needed, bool *respill_needed);
DR_API drreg_status_t drreg_statelessly_restore_all(void *drcontext, instrlist_t *ilist,
						    instr_t *where_restore, instr_t *where_respill,
						    bool *restore_needed, bool *respill_needed);

// Where they are.

typedef struct _drreg_reserve_info_t {
	size_t size; // of this structure; set it first
	bool reserved;
	bool holds_app_value;
	bool app_value_retained; // in `opnd`, which is at `tls_offs` from %gs; else those are null and -1
	bool is_dr_slot;         // never
	opnd_t opnd;
	int tls_offs;
} drreg_reserve_info_t;

// DR_REG_NULL means the flags.
DR_API drreg_status_t drreg_reservation_info_ex(void *drcontext, reg_id_t reg, drreg_reserve_info_t *info);
// For a reserved register. The results may be NULL.
DR_API drreg_status_t drreg_reservation_info(void *drcontext, reg_id_t reg, opnd_t *opnd, bool *is_dr_slot,
					     uint *tls_offs);
DR_API drreg_status_t drreg_is_instr_spill_or_restore(void *drcontext, instr_t *instr, bool *spill,
						      bool *restore, reg_id_t *reg_spilled);

typedef enum {
	// Inserted branches span the program's instructions, so values go back before each of those. That
	// is assumed if the block has a branch within itself when the insertion phase begins.
	DRREG_CONTAINS_SPANNING_CONTROL_FLOW = 1,
	DRREG_IGNORE_CONTROL_FLOW = 2,
	DRREG_USER_RESTORES_AT_BB_END = 4,
	DRREG_HANDLE_MULTI_PHASE_SLOT_RESERVATIONS = 8, // always so
} drreg_bb_properties_t;

// Adds to those of the block that is being built.
DR_API drreg_status_t drreg_set_bb_properties(void *drcontext, drreg_bb_properties_t flags);
