// drreg's interface to client/instrument/loans.h.
#include "drreg.h"
#include "client/ext/drmgr/blocks.h"
#include "client/ext/drreg/forget.h"
#include "client/host/core/host.h"
#include "client/instrument/loans.h"

// Among a block's properties: it has been searched for branches within itself.
enum { IS_SEARCHED = 0x80 };

static int users;
static bool (*error_callback)(drreg_status_t status);

static bool has_inner_branch(instr_t *from)
{
	for (instr_t *instr = from; instr; instr = instr_get_next(instr))
		if (!ir_is_unchanged(instr) && (instr_is_cbr(instr) || instr_is_ubr(instr)) &&
		    opnd_is_instr(instr_get_target(instr)))
			return true;
	return false;
}

static dr_emit_flags_t before_others(void *drcontext, void *tag, instrlist_t *list, instr_t *instr,
				     bool for_trace, bool translating, void *user_data)
{
	(void)tag, (void)list, (void)for_trace, (void)translating, (void)user_data;
	struct building *building = building_of(drcontext);
	if (!(building->properties & IS_SEARCHED))
		building->properties |=
			IS_SEARCHED | (has_inner_branch(instr) ? DRREG_CONTAINS_SPANNING_CONTROL_FLOW : 0);
	return DR_EMIT_DEFAULT;
}

static void check_released(void *tag, uint32_t reserved)
{
	if (!reserved || (error_callback && error_callback(DRREG_ERROR_IN_USE)))
		return;
	bool is_flags = reserved == FLAGS_BIT;
	host_misuse("drreg_reserve_%s: the reservation of %s outlasts the block at %p",
		    is_flags ? "aflags" : "register",
		    is_flags ? "the flags" : get_register_name(id_of(__builtin_ctz(reserved))), tag);
}

static dr_emit_flags_t after_others(void *drcontext, void *tag, instrlist_t *list, instr_t *instr,
				    bool for_trace, bool translating, void *user_data)
{
	(void)for_trace, (void)translating, (void)user_data;
	struct building *building = building_of(drcontext);
	struct loans *loans = loans_of(drcontext);
	if (!loans->changed)
		return DR_EMIT_DEFAULT;
	unsigned properties = building->properties;
	bool is_last = drmgr_is_last_instr(drcontext, instr);
	bool settles_all = is_last || (properties & DRREG_CONTAINS_SPANNING_CONTROL_FLOW &&
				       !(properties & DRREG_IGNORE_CONTROL_FLOW));
	if (is_last && properties & DRREG_USER_RESTORES_AT_BB_END) {
		*loans = (struct loans){ 0 };
		return DR_EMIT_DEFAULT;
	}
	if (is_last) {
		check_released(tag, loans->reserved & ~building->released_after);
		loans->reserved &= building->released_after;
	}
	loans_step(PLACE(drcontext, list, instr), settles_all);
	loans->reserved &= ~building->released_after;
	building->released_after = 0;
	if (is_last)
		loans_settle(PLACE(drcontext, list, NULL), ~0U);
	return DR_EMIT_DEFAULT;
}

drreg_status_t drreg_init(drreg_options_t *ops)
{
	if (!ops || ops->struct_size < offsetof(drreg_options_t, error_callback))
		return DRREG_ERROR_INVALID_PARAMETER;
	loans_keep_all |= ops->conservative;
	if (!error_callback && ops->struct_size > offsetof(drreg_options_t, error_callback))
		error_callback = ops->error_callback;
	if (__atomic_fetch_add(&users, 1, __ATOMIC_ACQ_REL))
		return DRREG_SUCCESS;
	bool is_ready = drmgr_init() &&
			blocks_add_passive(before_others, DRMGR_PRIORITY_NAME_DRREG_HIGH,
					   DRMGR_PRIORITY_INSERT_DRREG_HIGH) &&
			blocks_add_passive(after_others, DRMGR_PRIORITY_NAME_DRREG_LOW,
					   DRMGR_PRIORITY_INSERT_DRREG_LOW);
	return is_ready ? DRREG_SUCCESS : DRREG_ERROR;
}

void drreg_forget(void)
{
	users = 0;
	loans_keep_all = false;
	error_callback = NULL;
}

drreg_status_t drreg_exit(void)
{
	int left = __atomic_sub_fetch(&users, 1, __ATOMIC_ACQ_REL);
	if (left < 0)
		host_misuse("drreg_exit: it was called more often than drreg_init()");
	if (left == 0) {
		blocks_remove_passive(before_others);
		blocks_remove_passive(after_others);
		drreg_forget();
		drmgr_exit();
	}
	return DRREG_SUCCESS;
}

drreg_status_t drreg_max_slots_used(uint *max)
{
	if (!max)
		return DRREG_ERROR_INVALID_PARAMETER;
	*max = loans_most_kept;
	return DRREG_SUCCESS;
}

drreg_status_t drreg_set_bb_properties(void *drcontext, drreg_bb_properties_t flags)
{
	drmgr_bb_phase_t phase = drmgr_current_bb_phase(drcontext);
	if (phase == DRMGR_PHASE_NONE || phase > DRMGR_PHASE_INSERTION)
		return DRREG_ERROR_FEATURE_NOT_AVAILABLE;
	building_of(drcontext)->properties |= flags & ~IS_SEARCHED;
	return DRREG_SUCCESS;
}

// Reservations

static void check_started(const char *caller)
{
	if (!users)
		host_misuse("%s: drreg_init() has not been called", caller);
}

// What the insertion phase has yet to do around the current instruction is not known, so a reservation that
// begins after that is made as in a later phase. Returns the layer to go back to.
static uint8_t choose_layer(const struct place *at)
{
	struct building *building = building_of(at->drcontext);
	uint8_t layer = building->layer;
	if (blocks_is_after_current(at->drcontext, at->where)) {
		loans_settle(PLACE(at->drcontext, at->list, blocks_current_instr(at->drcontext)), ~0U);
		building->layer = LAYER_LATE;
	}
	return layer;
}

drreg_status_t drreg_init_and_fill_vector(drvector_t *vec, bool allowed)
{
	if (!vec || !drvector_init(vec, GPR_COUNT, false, NULL))
		return DRREG_ERROR_INVALID_PARAMETER;
	for (enum gpr which = 0; which < GPR_COUNT; which++)
		drreg_set_vector_entry(vec, id_of(which), allowed);
	return DRREG_SUCCESS;
}

drreg_status_t drreg_set_vector_entry(drvector_t *vec, reg_id_t reg, bool allowed)
{
	if (!vec || !reg_is_64bit(reg))
		return DRREG_ERROR_INVALID_PARAMETER;
	drvector_set_entry(vec, gpr_of(reg), allowed ? vec : NULL);
	return DRREG_SUCCESS;
}

static uint32_t allowed_by(drvector_t *vec)
{
	uint32_t allowed = 0;
	for (enum gpr which = 0; vec && which < GPR_COUNT; which++)
		if (drvector_get_entry(vec, which))
			allowed |= GPR_BIT(which);
	return vec ? allowed : LIVE_GPRS;
}

static drreg_status_t reserve_among(const struct place *at, uint32_t allowed, reg_id_t *reg,
				    const char *caller)
{
	check_started(caller);
	if (!reg || !at->list)
		return DRREG_ERROR_INVALID_PARAMETER;
	allowed &= ~loans_of(at->drcontext)->reserved;
	uint8_t layer = choose_layer(at);
	enum gpr which = loans_reserve_register(at, allowed);
	building_of(at->drcontext)->layer = layer;
	if (which == GPR_COUNT)
		return DRREG_ERROR_REG_CONFLICT;
	*reg = id_of(which);
	return DRREG_SUCCESS;
}

drreg_status_t drreg_reserve_register(void *drcontext, instrlist_t *ilist, instr_t *where,
				      drvector_t *reg_allowed, reg_id_t *reg)
{
	return reserve_among(PLACE(drcontext, ilist, where), allowed_by(reg_allowed), reg, __func__);
}

drreg_status_t drreg_reserve_dead_register(void *drcontext, instrlist_t *ilist, instr_t *where,
					   drvector_t *reg_allowed, reg_id_t *reg)
{
	uint32_t spare = loans_of(drcontext)->changed | dead_at(where, LIVE_GPRS, SEEN_BY_CODE);
	return reserve_among(PLACE(drcontext, ilist, where), allowed_by(reg_allowed) & spare, reg, __func__);
}

static drreg_status_t release(const struct place *at, unsigned value)
{
	struct building *building = building_of(at->drcontext);
	uint8_t layer = building->layer;
	if (building->loans[LAYER_LATE].reserved >> value & 1)
		building->layer = LAYER_LATE;
	else if (!((building->loans[layer].reserved & ~building->released_after) >> value & 1))
		return DRREG_ERROR_INVALID_PARAMETER;
	if (building->layer == LAYER_INSERTION && blocks_is_after_current(at->drcontext, at->where))
		building->released_after |= 1U << value;
	else
		loans_release(at, value);
	building->layer = layer;
	return DRREG_SUCCESS;
}

drreg_status_t drreg_unreserve_register(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	return reg_is_64bit(reg) ? release(PLACE(drcontext, ilist, where), gpr_of(reg))
				 : DRREG_ERROR_INVALID_PARAMETER;
}

drreg_status_t drreg_reserve_aflags(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	check_started(__func__);
	if (loans_of(drcontext)->reserved & FLAGS_BIT)
		return DRREG_ERROR_IN_USE;
	uint8_t layer = choose_layer(PLACE(drcontext, ilist, where));
	bool is_reserved = loans_reserve_flags(PLACE(drcontext, ilist, where));
	building_of(drcontext)->layer = layer;
	return is_reserved ? DRREG_SUCCESS : DRREG_ERROR_IN_USE;
}

drreg_status_t drreg_unreserve_aflags(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	return release(PLACE(drcontext, ilist, where), VALUE_FLAGS);
}

// Liveness

drreg_status_t drreg_is_register_dead(void *drcontext, reg_id_t reg, instr_t *inst, bool *dead)
{
	(void)drcontext;
	if (!dead || !reg_is_gpr(reg))
		return DRREG_ERROR_INVALID_PARAMETER;
	*dead = dead_at(inst, GPR_BIT(gpr_of(reg)), SEEN_BY_CODE);
	return DRREG_SUCCESS;
}

drreg_status_t drreg_aflags_liveness(void *drcontext, instr_t *inst, uint *value)
{
	(void)drcontext;
	if (!value)
		return DRREG_ERROR_INVALID_PARAMETER;
	*value = (LIVE_FLAGS & ~dead_at(inst, LIVE_FLAGS, SEEN_BY_CODE)) >> LIVE_FLAGS_SHIFT;
	return DRREG_SUCCESS;
}

drreg_status_t drreg_are_aflags_dead(void *drcontext, instr_t *inst, bool *dead)
{
	(void)drcontext;
	if (!dead)
		return DRREG_ERROR_INVALID_PARAMETER;
	*dead = flags_are_dead(inst, SEEN_BY_CODE);
	return DRREG_SUCCESS;
}

// The program's values

static drreg_status_t status_of(void *drcontext, uint32_t values)
{
	const struct loans *loans = loans_of(drcontext);
	return values & loans->changed & ~loans->kept ? DRREG_ERROR_NO_APP_VALUE : DRREG_SUCCESS;
}

static drreg_status_t reload(const struct place *at, uint32_t values, bool *was_needed, bool *respill_needed)
{
	if (was_needed)
		*was_needed = loans_of(at->drcontext)->kept & values;
	if (respill_needed)
		*respill_needed = false;
	loans_reload(at, values);
	return status_of(at->drcontext, values);
}

// DR_REG_NULL is the flags.
static unsigned value_named(reg_id_t reg)
{
	return reg == DR_REG_NULL ? VALUE_FLAGS : gpr_of(reg);
}

drreg_status_t drreg_get_app_value(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t app_reg,
				   reg_id_t dst_reg)
{
	if (!reg_is_64bit(app_reg) || !reg_is_64bit(dst_reg))
		return DRREG_ERROR_INVALID_PARAMETER;
	enum gpr which = gpr_of(app_reg);
	drreg_status_t status = status_of(drcontext, GPR_BIT(which));
	opnd_t from = loans_program_value(drcontext, which), to = opnd_create_reg(dst_reg);
	if (status == DRREG_SUCCESS && !opnd_same(from, to))
		PUT(PLACE(drcontext, ilist, where), mov_ld, to, from);
	return status;
}

drreg_status_t drreg_restore_app_values(void *drcontext, instrlist_t *ilist, instr_t *where, opnd_t opnd,
					reg_id_t *swap)
{
	(void)swap;
	return reload(PLACE(drcontext, ilist, where), gprs_in(opnd), NULL, NULL);
}

drreg_status_t drreg_restore_app_aflags(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	loans_reload(PLACE(drcontext, ilist, where), FLAGS_BIT);
	return DRREG_SUCCESS;
}

drreg_status_t drreg_restore_all(void *drcontext, instrlist_t *bb, instr_t *where)
{
	loans_settle(PLACE(drcontext, bb, where), ~0U);
	loans_reload(PLACE(drcontext, bb, where), ~0U);
	return DRREG_SUCCESS;
}

drreg_status_t drreg_statelessly_restore_app_value(void *drcontext, instrlist_t *ilist, reg_id_t reg,
						   instr_t *where_restore, instr_t *where_respill,
						   bool *restore_needed, bool *respill_needed)
{
	(void)where_respill;
	if (reg != DR_REG_NULL && !reg_is_64bit(reg))
		return DRREG_ERROR_INVALID_PARAMETER;
	return reload(PLACE(drcontext, ilist, where_restore), 1U << value_named(reg), restore_needed,
		      respill_needed);
}

drreg_status_t drreg_statelessly_restore_all(void *drcontext, instrlist_t *ilist, instr_t *where_restore,
					     instr_t *where_respill, bool *restore_needed,
					     bool *respill_needed)
{
	(void)where_respill;
	return reload(PLACE(drcontext, ilist, where_restore), ~0U, restore_needed, respill_needed);
}

drreg_status_t drreg_reservation_info_ex(void *drcontext, reg_id_t reg, drreg_reserve_info_t *info)
{
	if (!info || info->size < sizeof(*info) || (reg != DR_REG_NULL && !reg_is_64bit(reg)))
		return DRREG_ERROR_INVALID_PARAMETER;
	const struct loans *loans = loans_of(drcontext);
	unsigned value = value_named(reg);
	info->reserved = loans->reserved >> value & 1;
	info->holds_app_value = !(loans->changed >> value & 1);
	info->app_value_retained = loans->kept >> value & 1;
	info->is_dr_slot = false;
	info->opnd = info->app_value_retained ? loans_slot(drcontext, value) : opnd_create_null();
	info->tls_offs = info->app_value_retained ? opnd_get_disp(info->opnd) : -1;
	return DRREG_SUCCESS;
}

drreg_status_t drreg_reservation_info(void *drcontext, reg_id_t reg, opnd_t *opnd, bool *is_dr_slot,
				      uint *tls_offs)
{
	drreg_reserve_info_t info = { .size = sizeof(info) };
	if (!reg_is_64bit(reg) || drreg_reservation_info_ex(drcontext, reg, &info) || !info.reserved)
		return DRREG_ERROR_INVALID_PARAMETER;
	if (opnd)
		*opnd = info.opnd;
	if (is_dr_slot)
		*is_dr_slot = info.is_dr_slot;
	if (tls_offs)
		*tls_offs = (uint)info.tls_offs;
	return DRREG_SUCCESS;
}

static bool is_our_slot(opnd_t opnd)
{
	return opnd_is_base_disp(opnd) && opnd_is_abs_addr(opnd) && opnd_get_segment(opnd) == DR_SEG_GS &&
	       opnd_get_disp(opnd) >= GS_SLOT(brief) && opnd_get_disp(opnd) < GS_SLOT(arguments);
}

drreg_status_t drreg_is_instr_spill_or_restore(void *drcontext, instr_t *instr, bool *spill, bool *restore,
					       reg_id_t *reg_spilled)
{
	(void)drcontext;
	if (!instr)
		return DRREG_ERROR_INVALID_PARAMETER;
	int opcode = instr_get_opcode(instr);
	bool is_spill = opcode == OP_mov_st && is_our_slot(instr_get_dst(instr, 0)) &&
			opnd_is_reg(instr_get_src(instr, 0));
	bool is_restore = opcode == OP_mov_ld && is_our_slot(instr_get_src(instr, 0));
	if (spill)
		*spill = is_spill;
	if (restore)
		*restore = is_restore;
	if (reg_spilled && (is_spill || is_restore))
		*reg_spilled = opnd_get_reg(is_spill ? instr_get_src(instr, 0) : instr_get_dst(instr, 0));
	return DRREG_SUCCESS;
}
