// Inserted code's access to drmgr's thread and context storage.
#include "client/api/state.h"
#include "client/ext/drmgr/storage.h"
#include "client/instrument/place.h"
#include "drmgr.h"

static opnd_t thread_field(int index)
{
	return gs_word((int)GS_OF_API(drmgr_slots) + 8 * index);
}

static opnd_t context_field(const struct place *at, int index, reg_id_t base)
{
	PUT(at, mov_ld, opnd_create_reg(base), gs_word(GS_OF_API(contexts)));
	return OPND_CREATE_MEM64(base, (int)offsetof(struct context_storage, slots) + 8 * index);
}

bool drmgr_insert_read_tls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	if (!storage_has_thread_field(idx) || !reg_is_64bit(reg))
		return false;
	PUT(PLACE(drcontext, ilist, where), mov_ld, opnd_create_reg(reg), thread_field(idx));
	return true;
}

bool drmgr_insert_write_tls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where, reg_id_t reg,
				  reg_id_t scratch)
{
	(void)scratch;
	if (!storage_has_thread_field(idx) || !reg_is_64bit(reg))
		return false;
	PUT(PLACE(drcontext, ilist, where), mov_st, thread_field(idx), opnd_create_reg(reg));
	return true;
}

bool drmgr_insert_read_cls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	if (!storage_has_context_field(idx) || !reg_is_64bit(reg))
		return false;
	opnd_t field = context_field(PLACE(drcontext, ilist, where), idx, reg);
	PUT(PLACE(drcontext, ilist, where), mov_ld, opnd_create_reg(reg), field);
	return true;
}

bool drmgr_insert_write_cls_field(void *drcontext, int idx, instrlist_t *ilist, instr_t *where, reg_id_t reg,
				  reg_id_t scratch)
{
	if (!storage_has_context_field(idx) || !reg_is_64bit(reg) || !reg_is_64bit(scratch) || reg == scratch)
		return false;
	opnd_t field = context_field(PLACE(drcontext, ilist, where), idx, scratch);
	PUT(PLACE(drcontext, ilist, where), mov_st, field, opnd_create_reg(reg));
	return true;
}
