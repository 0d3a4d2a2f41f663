// hosted LOG FUNCTION...: wraps the program's functions with callbacks that lean on the private C library. At
// each exit or detach it adds a line to the log: calls, returns, threads begun, threads ended, and threads
// that called. A nudge moves the wrap to one more instruction, which makes the engine patch the function
// anew.
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dr_api.h"
#include "drmgr.h"
#include "drwrap.h"
#include "stylet_client.h"

static const char *log_path;
static long calls, returns, begun, ended, callers;
static __thread long own_calls;
static app_pc first;

static void add(long *counter)
{
	__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

static void before(void *call, void **kept)
{
	(void)call;
#ifdef LINKED // the C library is the program's
	*kept = NULL;
#else
	char *text = *kept = malloc(64);
	DR_ASSERT(snprintf(text, 64, "a%Lf", (long double)own_calls / 3) > 0 && isalpha(*text));
	errno = EDOM;
#endif
	add(&calls);
	if (own_calls++ == 0)
		add(&callers);
}

static void after(void *call, void *kept)
{
	free(kept);
	if (call)
		add(&returns);
}

static void begin(void *context)
{
	DR_ASSERT(context == dr_get_current_drcontext());
	add(&begun);
}

static void end(void *context)
{
	(void)context;
	add(&ended);
}

static void forked(void *context)
{
	(void)context;
	calls = returns = ended = callers = own_calls = 0;
	begun = 1;
}

static void report(void)
{
	file_t log = dr_open_file(log_path, DR_FILE_WRITE_APPEND);
	dr_fprintf(log, "%ld %ld %ld %ld %ld\n", calls, returns, begun, ended, callers);
	dr_close_file(log);
}

static dr_probe_return_t pass(dr_mcontext_t *context)
{
	(void)context;
	return DR_PROBE_RETURN_NORMAL;
}

static void probe_instruction(void *context, uint64 number)
{
	app_pc pc = first;
	byte code[64];
	module_data_t *module = dr_get_main_module();
	// From the file, since memory has the jumps.
	file_t file = dr_open_file(module->full_path, DR_FILE_READ);
	DR_ASSERT(dr_file_seek(file, first - module->start, DR_SEEK_SET) &&
		  dr_read_file(file, code, sizeof(code)) > 0);
	dr_close_file(file);
	dr_free_module_data(module);
	while (number--)
		pc = first + (decode_next_pc(context, code + (pc - first)) - code);
	dr_probe_desc_t probe = { .insert_loc = { DR_PROBE_ADDR_VIRTUAL, .vaddr = pc },
				  .callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)pass } };
	dr_register_probes(&probe, 1);
	DR_ASSERT(probe.status == DR_PROBE_STATUS_INJECTED ||
		  probe.status == DR_PROBE_STATUS_WAITING_FOR_EXEC);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	log_path = argv[1];
#ifdef LINKED
	calls = returns = begun = ended = 0;
#endif
	DR_ASSERT(drmgr_init() && drwrap_init());
	for (int i = 2; i < argc; i++) {
		if (strcmp(argv[i], "+nudges") == 0) {
			dr_register_nudge_event(probe_instruction, id);
			continue;
		}
		app_pc function = stylet_find_function(NULL, argv[i]);
		first = first ? first : function;
		DR_ASSERT(!function || drwrap_wrap(function, before, after));
	}
	drmgr_register_thread_init_event(begin);
	drmgr_register_thread_exit_event(end);
	dr_register_fork_init_event(forked);
	drmgr_register_exit_event(report);
}
