// Makes every Nth call of an exported function, in any module, return RESULT without running.
//
//     stylet exec -c libinject_faults.so malloc 100 0 -- PROGRAM
#include <stdlib.h>

#include "dr_api.h"
#include "drmgr.h"
#include "drwrap.h"

static const char *function;
static long period, result, calls;

static void maybe_fail(void *wrapcxt, void **user_data)
{
	(void)user_data;
	if (__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) % period == 0)
		drwrap_skip_call(wrapcxt, (void *)result, 0);
}

static void module_loaded(void *drcontext, const module_data_t *module, bool loaded)
{
	(void)drcontext;
	(void)loaded;
	app_pc address = (app_pc)dr_get_proc_address(module->handle, function);
	if (address && !drwrap_wrap(address, maybe_fail, NULL))
		dr_fprintf(STDERR, "cannot wrap %s in %s\n", function, module->full_path);
}

static void finish(void)
{
	dr_fprintf(STDERR, "%s: failed %ld of %ld calls\n", function, calls / period, calls);
	drwrap_exit();
	drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	period = argc == 4 ? strtol(argv[2], NULL, 0) : 0;
	if (period < 1) {
		dr_fprintf(STDERR, "usage: -c %s FUNCTION N RESULT\n", argv[0]);
		dr_abort_with_code(2);
	}
	function = argv[1];
	result = strtol(argv[3], NULL, 0);
	drmgr_init();
	drwrap_init();
	drmgr_register_module_load_event(module_loaded);
	drmgr_register_exit_event(finish);
}
