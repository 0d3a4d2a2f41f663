#include "drmgr.h"
#include "drvector.h"

static drvector_t threads;

static void note_thread(void *drcontext)
{
	drvector_append(&threads, drcontext);
}

static void report(void)
{
	dr_printf("threads: %u\n", threads.entries);
	drvector_delete(&threads);
	drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	drvector_init(&threads, 1, true, NULL);
	drmgr_init();
	drmgr_register_thread_init_event(note_thread);
	drmgr_register_exit_event(report);
}
