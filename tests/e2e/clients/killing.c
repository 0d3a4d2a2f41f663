// Ends each thread that calls `doomed`.
#include "dr_api.h"
#include "stylet_client.h"

static int ended;

static dr_probe_return_t kill_thread(void)
{
	return DR_PROBE_RETURN_KILL_THREAD;
}

static void count_end(void *drcontext)
{
	(void)drcontext;
	dr_atomic_add32_return_sum(&ended, 1);
}

static void report(void)
{
	dr_fprintf(STDERR, "exit events %d\n", ended);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	dr_probe_desc_t probe = { .insert_loc.vaddr = stylet_find_function(NULL, "doomed"),
				  .callback_func.vaddr = (app_pc)kill_thread };
	dr_register_probes(&probe, 1);
	dr_register_thread_exit_event(count_end);
	dr_register_exit_event(report);
}
