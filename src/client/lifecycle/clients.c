// Loads the clients, and starts them.
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "client/host/libc.h"
#include "client/host/threads.h"
#include "client/lifecycle/internal.h"

typedef void client_main(client_id_t id, int argc, const char *argv[]);
typedef void client_init(client_id_t id);

void __cxa_finalize(void *library);

// A program that has the host linked in may have a client too.
#pragma weak dr_client_main
#pragma weak dr_init

static struct client_setting linked_setting;

static void *own_symbol(const struct client *client, const char *name)
{
	void *address = dlsym(client->library, name);
	return (uint64_t)address - client->start < client->end - client->start ? address : NULL;
}

static void find_extent(struct client *client, const void *within)
{
	struct dl_find_object found;
	if (_dl_find_object((void *)within, &found) != 0)
		return;
	client->start = (uint64_t)found.dlfo_map_start;
	client->end = ROUND_UP((uint64_t)found.dlfo_map_end, PAGE_BYTES);
}

static bool load(const struct client_setting *setting, struct error *err)
{
	enum { OLDEST_VERSION = 1100 };
	if (!*setting->path)
		return fail(err, "a client has no path, as only one that is linked into the program may");
	struct client client = { .setting = setting, .library = dlopen(setting->path, RTLD_NOW) };
	struct link_map *map;
	if (!client.library) {
		const char *cause = dlerror();
		return fail(err, "cannot load the client %s%s", cause,
			    strstr(cause, "undefined symbol")
				    ? "; rebuild it against Stylet's headers, which declare all that there is"
				    : "");
	}
	dlinfo(client.library, RTLD_DI_LINKMAP, &map);
	find_extent(&client, map->l_ld);
	vector_push(&host.clients, client);
	if (!own_symbol(&client, "dr_client_main") && !own_symbol(&client, "dr_init"))
		return fail(err, "%s is no client: it exports neither dr_client_main() nor dr_init()",
			    setting->path);
	const int *version = own_symbol(&client, "_USES_DR_VERSION_");
	return !version || *version >= OLDEST_VERSION ||
	       fail(err, "%s was built for DynamoRIO %d.%d; rebuild it against Stylet's headers",
		    setting->path, *version / 100, *version % 100);
}

// Its options are those of the first client that the settings name, whatever the path.
static void add_linked(void)
{
	if (!dr_client_main && !dr_init)
		return;
	static const char *argv[2];
	argv[0] = host.program_path;
	linked_setting =
		(struct client_setting){ .path = host.program_path, .options = "", .argc = 1, .argv = argv };
	struct client client = { .setting = host.settings.clients.count ? host.settings.clients.items
									: &linked_setting };
	find_extent(&client, dr_client_main ? (void *)dr_client_main : (void *)dr_init);
	vector_push(&host.clients, client);
}

bool clients_are_linked(void)
{
	return dr_client_main || dr_init;
}

bool clients_load(struct error *err)
{
	if (!host.is_private) {
		add_linked();
		return true;
	}
	vector_each(setting, &host.settings.clients)
		if (!load(setting, err))
			return false;
	return true;
}

void clients_start(void)
{
	vector_each(client, &host.clients) {
		const struct client_setting *setting = client->setting;
		client_main *start = client->library ? (client_main *)own_symbol(client, "dr_client_main")
						     : dr_client_main;
		client_init *old_start =
			client->library ? (client_init *)own_symbol(client, "dr_init") : dr_init;
		if (start)
			start(setting->id, setting->argc, setting->argv);
		else if (old_start)
			old_start(setting->id);
	}
}

void clients_finish(void)
{
	if (!host.is_private)
		return;
	if (!host.is_detaching)
		__cxa_finalize(NULL);
	libc_streams_flush();
}

// A thread of a client's may still be running its code.
void clients_unload(void)
{
	vector_each(client, &host.clients)
		if (client->library && threads_count(true) <= thread_self()->is_ours)
			dlclose(client->library);
	vector_free(&host.clients);
}
