// Counts the calls of the functions that match: many_probes glob|list|wrap|modules PATTERN.
// `glob` is one probe for all, `list` a probe for each, and `wrap` a wrap for each. `modules` wraps the
// exported function of that name in each module, as it is loaded.
#include <stdlib.h>
#include <string.h>

#include "dr_api.h"
#include "drmgr.h"
#include "drwrap.h"
#include "stylet_client.h"

static unsigned long hits, refused;
static dr_probe_desc_t *probes;
static unsigned probe_count;
static const char *pattern;

static void count(void)
{
	__atomic_fetch_add(&hits, 1, __ATOMIC_RELAXED);
}

static void count_wrapped(void *wrapcxt, void *user_data)
{
	(void)wrapcxt, (void)user_data;
	count();
}

static bool add_probe(const char *name, app_pc address, void *user)
{
	(void)name, (void)user;
	probes[probe_count++] =
		(dr_probe_desc_t){ .insert_loc.vaddr = address, .callback_func.vaddr = (app_pc)count };
	return true;
}

static bool wrap(const char *name, app_pc address, void *user)
{
	(void)name, (void)user;
	refused += !drwrap_wrap(address, NULL, count_wrapped);
	return true;
}

static void wrap_in_module(void *drcontext, const module_data_t *module, bool is_loaded)
{
	(void)drcontext, (void)is_loaded;
	app_pc function = (app_pc)dr_get_proc_address(module->handle, pattern);
	if (function)
		wrap(pattern, function, NULL);
}

static void report(void)
{
	const char *problem = NULL;
	for (unsigned i = 0; i < probe_count; i++)
		if (probes[i].status == DR_PROBE_STATUS_UNSUPPORTED ||
		    probes[i].status == DR_PROBE_STATUS_ERROR) {
			problem = stylet_probe_problem(probes[i].id);
			refused++;
		}
	dr_printf("hits: %lu\nrefused: %lu\n", hits, refused);
	if (problem)
		dr_printf("problem: %s\n", problem);
	free(probes);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	DR_ASSERT(argc == 3);
	pattern = argv[2];
	drmgr_init();
	drwrap_init();
	drmgr_register_exit_event(report);
	if (strcmp(argv[1], "modules") == 0) {
		drmgr_register_module_load_event(wrap_in_module);
	} else if (strcmp(argv[1], "wrap") == 0) {
		stylet_find_functions(NULL, pattern, wrap, NULL);
	} else if (strcmp(argv[1], "list") == 0) {
		probes = calloc(stylet_find_functions(NULL, pattern, NULL, NULL), sizeof(*probes));
		stylet_find_functions(NULL, pattern, add_probe, NULL);
		dr_register_probes(probes, probe_count);
	} else {
		probes = calloc(1, sizeof(*probes));
		add_probe(NULL, NULL, NULL);
		probes->insert_loc = (dr_probe_location_t){ .type = STYLET_PROBE_ADDR_SYMBOL,
							    .exp_func.func = (char *)pattern };
		dr_register_probes(probes, probe_count);
	}
}
