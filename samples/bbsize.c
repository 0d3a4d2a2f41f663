// Reports how many blocks were built, and how long they were. It inserts nothing.
//
//     drrun -c libbbsize.so -- ls
#include "dr_api.h"
#include "drmgr.h"
#include "drx.h"

static void *lock;
static size_t blocks, instructions, longest;

static dr_emit_flags_t measure(void *drcontext, void *tag, instrlist_t *block, bool for_trace,
			       bool translating, void **user_data)
{
	(void)drcontext, (void)tag, (void)user_data;
	if (for_trace || translating) // it has been seen before
		return DR_EMIT_DEFAULT;
	size_t size = drx_instrlist_app_size(block);
	dr_mutex_lock(lock);
	blocks++;
	instructions += size;
	longest = size > longest ? size : longest;
	dr_mutex_unlock(lock);
	return DR_EMIT_DEFAULT;
}

static void report(void)
{
	dr_fprintf(STDERR,
		   "Number of basic blocks seen: %zu\n"
		   "               Maximum size: %zu instructions\n"
		   "               Average size: %5.1f instructions\n",
		   blocks, longest, blocks ? (double)instructions / (double)blocks : 0);
	dr_mutex_destroy(lock);
	drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	lock = dr_mutex_create();
	drmgr_init();
	drmgr_register_bb_instrumentation_event(measure, NULL, NULL);
	drmgr_register_exit_event(report);
}
