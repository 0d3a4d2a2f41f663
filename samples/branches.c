// Counts conditional branches by whether they were taken, and indirect ones by whether they left their page.
//
//     drrun -c libbranches.so -- ls
#include "dr_api.h"
#include "drmgr.h"

static uint64 conditional[2], indirect[2];

static void at_conditional(app_pc address, app_pc target, int is_taken)
{
	(void)address, (void)target;
	__atomic_fetch_add(&conditional[is_taken], 1, __ATOMIC_RELAXED);
}

static void at_indirect(app_pc address, app_pc target)
{
	bool is_far = ((ptr_uint_t)address ^ (ptr_uint_t)target) >= 4096;
	__atomic_fetch_add(&indirect[is_far], 1, __ATOMIC_RELAXED);
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *block, instr_t *instr, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	if (instr_is_app(instr) && instr_is_cbr(instr))
		dr_insert_cbr_instrumentation(drcontext, block, instr, (void *)at_conditional);
	else if (instr_is_app(instr) && instr_is_mbr(instr))
		dr_insert_mbr_instrumentation(drcontext, block, instr, (void *)at_indirect, SPILL_SLOT_1);
	return DR_EMIT_DEFAULT;
}

static void report(void)
{
	dr_fprintf(STDERR, "conditional: %lu taken, %lu not\nindirect: %lu within a page, %lu beyond\n",
		   conditional[true], conditional[false], indirect[false], indirect[true]);
	drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	drmgr_init();
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	drmgr_register_exit_event(report);
}
