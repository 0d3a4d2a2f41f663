// Logs the calls of the functions in a file, whose lines are `LIBRARY FUNCTION`. A nudge has it read again.
//
//     stylet exec -c libnudged_probes.so probes.txt -- PROGRAM
//     stylet nudge PID 0
#include <stdio.h>

#include "dr_api.h"

enum { MOST_PROBES = 64 };

static const char *path;

static dr_probe_return_t log_call(dr_mcontext_t *context)
{
	(void)context;
	return DR_PROBE_RETURN_LOG_EVENT;
}

static void read_probes(void *drcontext, uint64 argument)
{
	(void)drcontext;
	(void)argument;
	FILE *file = fopen(path, "re");
	if (!file) {
		dr_fprintf(STDERR, "cannot read %s\n", path);
		return;
	}
	dr_probe_desc_t probes[MOST_PROBES];
	char libraries[MOST_PROBES][128], functions[MOST_PROBES][128];
	unsigned n = 0;
	for (; n < MOST_PROBES && fscanf(file, "%127s %127s", libraries[n], functions[n]) == 2; n++)
		probes[n] = (dr_probe_desc_t){
			.name = functions[n],
			.insert_loc = { DR_PROBE_ADDR_EXP_FUNC, .exp_func = { libraries[n], functions[n] } },
			.callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)log_call },
		};
	fclose(file);
	dr_register_probes(probes, n);
	unsigned accepted = 0;
	for (unsigned i = 0; i < n; i++)
		accepted += probes[i].id != 0;
	dr_fprintf(STDERR, "%u of %u probes accepted\n", accepted, n);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	if (argc != 2) {
		dr_fprintf(STDERR, "usage: -c %s FILE\n", argv[0]);
		dr_abort_with_code(2);
	}
	path = argv[1];
	read_probes(NULL, 0);
	dr_register_nudge_event(read_probes, id);
}
