// Counts the instructions that run, with a clean call that is small enough to be inlined. Threads that run at
// once may lose counts; `drrun -t inscount` does not.
//
//     drrun -c libinscount.so -- ls
#include "dr_api.h"
#include "drmgr.h"
#include "drx.h"

static uint64 instructions;

static void add(uint count)
{
	instructions += count;
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *block, instr_t *instr, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	if (drmgr_is_first_instr(drcontext, instr))
		dr_insert_clean_call(drcontext, block, instr, (void *)add, false, 1,
				     OPND_CREATE_INT32(drx_instrlist_app_size(block)));
	return DR_EMIT_DEFAULT;
}

static void report(void)
{
	dr_fprintf(STDERR, "%lu instructions executed\n", instructions);
	drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	drmgr_init();
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	drmgr_register_exit_event(report);
}
