// What clients ask about themselves and the runtime, and the libraries that they load.
#include <dlfcn.h>
#include <link.h>

#include "client/api/services.h"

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
