// Counts the calls of a function of the program: counting_client probe|pre|wrap|fastest OFFSET. All but
// `probe` also work with DynamoRIO, whose quickest settings are `fastest`.
#include <stdlib.h>
#include <string.h>

#include "dr_api.h"
#include "drmgr.h"
#include "drwrap.h"

static unsigned long hits, sum;

static void count(void)
{
	hits++;
}

static void before(void *wrapcxt, void **user_data)
{
	*user_data = drwrap_get_arg(wrapcxt, 0);
	count();
}

static void after(void *wrapcxt, void *user_data)
{
	sum += (unsigned long)drwrap_get_retval(wrapcxt) - (unsigned long)user_data;
	count();
}

static void report(void)
{
	dr_printf("hits: %lu\nsum: %lu\n", hits, sum);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	DR_ASSERT(argc == 3);
	module_data_t *program = dr_get_main_module();
	app_pc function = program->start + strtol(argv[2], NULL, 16);
	dr_free_module_data(program);
	drmgr_init();
	drmgr_register_exit_event(report);
#ifndef PEER
	if (strcmp(argv[1], "probe") == 0) {
		dr_probe_desc_t probe = { .insert_loc.vaddr = function,
					  .callback_func.vaddr = (app_pc)count };
		dr_register_probes(&probe, 1);
		return;
	}
#endif
	drwrap_init();
	if (strcmp(argv[1], "fastest") == 0)
		drwrap_set_global_flags(DRWRAP_NO_FRILLS | DRWRAP_FAST_CLEANCALLS);
	drwrap_wrap(function, before, strcmp(argv[1], "wrap") == 0 ? after : NULL);
}
