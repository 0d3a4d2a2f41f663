// What clients ask about themselves, the runtime and the process.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "client/api/services.h"
#include "client/host/threads.h"

const struct client *client_with_id(client_id_t id)
{
	vector_each(client, &host.clients)
		if (client->setting->id == id)
			return client;
	return NULL;
}

static const struct client *named_client(client_id_t id, const char *caller)
{
	const struct client *client = client_with_id(id);
	if (!client)
		host_misuse("%s: no client has the id %u; use the one that dr_client_main() got", caller, id);
	return client;
}

const char *dr_get_options(client_id_t client_id)
{
	return named_client(client_id, __func__)->setting->options;
}

bool dr_get_option_array(client_id_t client_id, int *argc, const char ***argv)
{
	const struct client *client = client_with_id(client_id);
	if (!client || !argc || !argv)
		return false;
	*argc = client->setting->argc;
	*argv = client->setting->argv;
	return true;
}

const char *dr_get_client_path(client_id_t client_id)
{
	return named_client(client_id, __func__)->setting->path;
}

byte *dr_get_client_base(client_id_t client_id)
{
	return (byte *)named_client(client_id, __func__)->start;
}

bool dr_set_client_name(const char *name, const char *report_URL)
{
	if (!name || !report_URL)
		return false;
	snprintf(host.signature.name, sizeof(host.signature.name), "%s", name);
	snprintf(host.signature.report_to, sizeof(host.signature.report_to), "%s", report_URL);
	return true;
}

bool dr_set_client_version_string(const char *version)
{
	return version &&
	       snprintf(host.signature.version, sizeof(host.signature.version), " %s", version) > 0;
}

void *dr_standalone_init(void)
{
	return GLOBAL_DCONTEXT;
}

// Without a host, the library keeps nothing that it would have to release.
void dr_standalone_exit(void)
{
}

bool dr_running_under_dynamorio(void)
{
	return host.stage != HOST_ABSENT && host.stage != HOST_READY;
}

bool dr_using_all_private_caches(void)
{
	return false;
}

void dr_abort(void)
{
	dr_abort_with_code(255);
}

void dr_abort_with_code(int exit_code)
{
	for (;;)
		RAW(exit_group, exit_code);
}

void dr_exit_process(int exit_code)
{
	if (host.stage == HOST_ABSENT)
		exit(exit_code);
	host_exit_process(exit_code);
}

const char *dr_get_application_name(void)
{
	return host_program_name();
}

process_id_t dr_get_process_id(void)
{
	return (process_id_t)RAW(getpid);
}

process_id_t dr_get_process_id_from_drcontext(void *drcontext)
{
	(void)drcontext;
	return dr_get_process_id();
}

process_id_t dr_get_parent_id(void)
{
	return (process_id_t)RAW(getppid);
}

bool dr_attached_midrun(void)
{
	return host.was_attached;
}

static int failure(dr_error_code_t code)
{
	struct host_thread *thread = calling_thread();
	if (thread)
		api_of(thread)->error_code = code;
	return -1;
}

dr_error_code_t dr_get_error_code(void *drcontext)
{
	return api_of(named_thread(drcontext, __func__))->error_code;
}

int dr_num_app_args(void)
{
	return host.program_argc ?: failure(DR_ERROR_NOT_IMPLEMENTED);
}

int dr_get_app_args(dr_app_arg_t *args_array, int args_count)
{
	if (!args_array || args_count < 0)
		return failure(DR_ERROR_INVALID_PARAMETER);
	int count = dr_num_app_args();
	count = count < args_count ? count : args_count;
	for (int i = 0; i < count; i++) {
		char *text = host.program_argv[i];
		args_array[i] = (dr_app_arg_t){ text, strlen(text) + 1, DR_APP_ARG_CSTR_COMPAT };
	}
	return count;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
const char *dr_app_arg_as_cstring(dr_app_arg_t *app_arg, char *buf, int buf_size)
{
	(void)buf, (void)buf_size; // for conversions, which no argument here needs
	if (app_arg && app_arg->encoding == DR_APP_ARG_CSTR_COMPAT)
		return app_arg->start;
	failure(app_arg ? DR_ERROR_UNKNOWN_ENCODING : DR_ERROR_INVALID_PARAMETER);
	return NULL;
}

dr_auxlib_handle_t dr_load_aux_library(const char *name, byte **lib_start, byte **lib_end)
{
	void *library = name ? dlopen(name, RTLD_NOW) : NULL;
	struct link_map *map;
	struct dl_find_object found;
	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 ||
	    _dl_find_object(map->l_ld, &found) != 0)
		return NULL;
	if (lib_start)
		*lib_start = found.dlfo_map_start;
	if (lib_end)
		*lib_end = found.dlfo_map_end;
	return library;
}

dr_auxlib_routine_ptr_t dr_lookup_aux_library_routine(dr_auxlib_handle_t lib, const char *name)
{
	return lib && name ? (dr_auxlib_routine_ptr_t)dlsym(lib, name) : NULL;
}

bool dr_unload_aux_library(dr_auxlib_handle_t lib)
{
	return lib && dlclose(lib) == 0;
}

uint64 dr_get_microseconds(void)
{
	const uint64 seconds_from_1601_to_1970 = 11644473600;
	return seconds_from_1601_to_1970 * 1000000 + (uint64)clock_ns(CLOCK_REALTIME) / 1000;
}

uint64 dr_get_milliseconds(void)
{
	return dr_get_microseconds() / 1000;
}

void dr_get_time(dr_time_t *time)
{
	require(time, "the result is NULL");
	struct timespec now = timespec_of(clock_ns(CLOCK_REALTIME));
	struct tm parts;
	gmtime_r(&now.tv_sec, &parts);
	*time = (dr_time_t){ parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_wday, parts.tm_mday,
			     parts.tm_hour,        parts.tm_min,     parts.tm_sec,  now.tv_nsec / NS_PER_MS };
}
