// Prints the time of day in nanoseconds at each call of the program's target().
#include "dr_api.h"

static dr_probe_return_t tell_time(dr_mcontext_t *context)
{
	const uint64 microseconds_from_1601_to_1970 = 11644473600000000;
	(void)context;
	dr_fprintf(STDERR, "%lu\n", (dr_get_microseconds() - microseconds_from_1601_to_1970) * 1000);
	return DR_PROBE_RETURN_NORMAL;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	dr_probe_desc_t probe = {
		.insert_loc = { DR_PROBE_ADDR_EXP_FUNC, .exp_func = { "timeless", "target" } },
		.callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)tell_time },
	};
	dr_register_probes(&probe, 1);
	DR_ASSERT(probe.id);
}
