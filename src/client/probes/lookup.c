#include "client/probes/lookup.h"

#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "stylet_client.h"

struct loaded_module *lookup_module(const char *name)
{
	return name ? modules_named(name) : modules_program();
}

void lookup_functions(struct loaded_module *module, const char *glob, found_functions *found)
{
	if (!module || !module->file)
		return;
	function_matches matches = { 0 };
	module_match(module->file, glob, &matches);
	vector_each(match, &matches) {
		uint64_t address = match->is_resolver ? modules_export(module, match->name) : 0;
		address = address ?: module->bias + match->function->address;
		// An IFUNC's choice may match by its own name too.
		bool is_new = true;
		for (size_t i = 0; match->is_resolver && i < matches.count; i++)
			is_new &= matches.items[i].is_resolver ||
				  module->bias + matches.items[i].function->address != address;
		for (size_t i = 0; match->is_resolver && i < found->count; i++)
			is_new &= found->items[i].address != address;
		if (is_new)
			vector_push(found, (struct found_function){ match->name, address });
	}
	vector_free(&matches);
}

static uint64_t find_function(struct loaded_module *module, const char *name)
{
	if (!module || !module->file)
		return 0;
	uint64_t address = modules_export(module, name);
	if (address && module_function_at(module->file, address - module->bias))
		return address;
	const struct function *exact = module_find(module->file, name);
	if (exact)
		return module->bias + exact->address;
	found_functions found = { 0 };
	lookup_functions(module, name, &found);
	address = found.count == 1 ? found.items[0].address : 0;
	vector_free(&found);
	return address;
}

DR_API app_pc stylet_find_function(const char *module, const char *name)
{
	if (!name)
		host_misuse("stylet_find_function: the name is NULL");
	host_lock();
	uint64_t address = find_function(lookup_module(module), name);
	host_unlock();
	return (app_pc)address;
}

DR_API size_t stylet_find_functions(const char *module, const char *glob,
				    bool (*visit)(const char *name, app_pc address, void *user), void *user)
{
	if (!glob)
		host_misuse("stylet_find_functions: the glob is NULL");
	found_functions found = { 0 };
	host_lock();
	lookup_functions(lookup_module(module), glob, &found);
	// The module may go while they are visited.
	vector_each(function, &found)
		function->name = text_copy(function->name);
	host_unlock();
	vector_each(function, &found) {
		if (visit && !visit(function->name, (app_pc)function->address, user))
			visit = NULL;
		free((void *)function->name);
	}
	size_t count = found.count;
	vector_free(&found);
	return count;
}
