// For clients that check for themselves, in the mode that their first argument names.
#pragma once

#include <string.h>

#include "../programs/modes.h"
#include "drmgr.h"

#define CHECK(condition) \
	((condition) ? (void)0 : (void)dr_fprintf(STDERR, "line %d: %s\n", __LINE__, #condition))
#define CHECK_TEXT(text, wanted) \
	(strcmp(text, wanted) == 0 ? (void)0 : (void)dr_fprintf(STDERR, "line %d: '%s'\n", __LINE__, text))

static client_id_t own_id;
static const char **arguments; // after the mode

static inline void run_mode(const struct mode *modes, client_id_t id, const char *argv[])
{
	own_id = id;
	arguments = argv + 2;
	if (!run_named(modes, argv[1]))
		dr_abort();
	dr_fprintf(STDERR, "%s ran\n", argv[1]);
}

static inline app_pc program_symbol(const char *name)
{
	module_data_t *program = dr_get_main_module();
	app_pc address = (app_pc)dr_get_proc_address(program->handle, name);
	dr_free_module_data(program);
	return address;
}

static inline void probe_target(dr_probe_return_t (*callback)(dr_mcontext_t *context))
{
	dr_probe_desc_t probe;
	memset(&probe, 0, sizeof(probe));
	probe.insert_loc.vaddr = program_symbol("target");
	probe.callback_func.vaddr = (app_pc)callback;
	dr_register_probes(&probe, 1);
	CHECK(probe.id);
}
