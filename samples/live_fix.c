// Mends programs/averages.c while it runs: average() returns 0 where it would divide by zero.
//
//     stylet exec -p PID -c liblive_fix.so
#include "dr_api.h"
#include "stylet_client.h"

static dr_probe_return_t guard(dr_mcontext_t *context)
{
	if (context->xsi != 0)
		return DR_PROBE_RETURN_NORMAL;
	// What `return 0` would do.
	context->xax = 0;
	context->pc = *(app_pc *)context->xsp;
	context->xsp += sizeof(app_pc);
	return DR_PROBE_RETURN_CHANGE_CONTROL_FLOW | DR_PROBE_RETURN_LOG_EVENT;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	(void)argc;
	(void)argv;
	dr_probe_desc_t probe = {
		.name = "average of nothing",
		.insert_loc = { STYLET_PROBE_ADDR_SYMBOL, .exp_func = { NULL, "average" } },
		.callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)guard },
	};
	dr_register_probes(&probe, 1);
	if (!probe.id)
		dr_fprintf(STDERR, "cannot apply the fix: %s\n", stylet_probe_problem(0));
}
