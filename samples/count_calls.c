// Counts the calls of an exported function. The library need not be loaded yet.
//
//     stylet exec -c libcount_calls.so libc.so.6 malloc -- ls
#include "dr_api.h"

static const char *function;
static long calls;

static dr_probe_return_t count(dr_mcontext_t *context)
{
	(void)context;
	__atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
	return DR_PROBE_RETURN_NORMAL;
}

static void report(void)
{
	dr_fprintf(STDERR, "%s: %ld calls\n", function, calls);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	if (argc != 3) {
		dr_fprintf(STDERR, "usage: -c %s LIBRARY FUNCTION\n", argv[0]);
		dr_abort_with_code(2);
	}
	function = argv[2];
	dr_probe_desc_t probe = {
		.insert_loc = { DR_PROBE_ADDR_EXP_FUNC, .exp_func = { (char *)argv[1], (char *)function } },
		.callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)count },
	};
	dr_register_probes(&probe, 1);
	if (probe.id)
		dr_register_exit_event(report);
	else
		dr_fprintf(STDERR, "cannot probe %s: status %d\n", function, probe.status);
}
