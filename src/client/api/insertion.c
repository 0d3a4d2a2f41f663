// The calls about inserted code that need more than client/instrument/ has: events, and a thread's state.
#include "client/api/callbacks.h"
#include "client/api/state.h"
#include "client/instrument/clean_call.h"
#include "client/instrument/place.h"

static struct event insertion_event;

static void tell_of_clean_call(void *drcontext, instrlist_t *list, instr_t *where, dr_cleancall_save_t flags)
{
	event_each(each, &insertion_event)
		callback_call(each, void, (void *, instrlist_t *, instr_t *, dr_cleancall_save_t), drcontext,
			      list, where, flags);
}

void dr_register_clean_call_insertion_event(void (*func)(void *, instrlist_t *, instr_t *,
							 dr_cleancall_save_t))
{
	clean_calls_watcher = tell_of_clean_call;
	event_add(&insertion_event, CALLBACK(func), __func__);
}

bool dr_unregister_clean_call_insertion_event(void (*func)(void *, instrlist_t *, instr_t *,
							   dr_cleancall_save_t))
{
	return event_remove(&insertion_event, CALLBACK(func));
}

void dr_insert_read_tls_field(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	opnd_t value = whole(checked_gpr(reg, __func__));
	PUT(PLACE(drcontext, ilist, where), mov_ld, value, gs_word(GS_OF_API(tls_field)));
}

void dr_insert_write_tls_field(void *drcontext, instrlist_t *ilist, instr_t *where, reg_id_t reg)
{
	opnd_t value = whole(checked_gpr(reg, __func__));
	PUT(PLACE(drcontext, ilist, where), mov_st, gs_word(GS_OF_API(tls_field)), value);
}
