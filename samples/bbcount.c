// Counts the blocks that run, with an inline counter. Threads that run at once may lose counts.
//
//     drrun -c libbbcount.so -- ls
#include "dr_api.h"
#include "drmgr.h"
#include "drx.h"

static uint64 blocks;

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *block, instr_t *instr, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	if (drmgr_is_first_instr(drcontext, instr))
		drx_insert_counter_update(drcontext, block, instr, SPILL_SLOT_MAX + 1, &blocks, 1,
					  DRX_COUNTER_64BIT);
	return DR_EMIT_DEFAULT;
}

static void report(void)
{
	dr_fprintf(STDERR, "%lu basic block executions\n", blocks);
	drx_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	drx_init();
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	drmgr_register_exit_event(report);
}
