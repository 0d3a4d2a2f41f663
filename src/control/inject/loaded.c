#include "control/inject/loaded.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

#include "base/scoped.h"

static bool is_listed(const struct loaded_modules *loaded, const struct loaded_module *module)
{
	vector_each(known, &loaded->all)
		if (known->file == module->file && known->bias == module->bias)
			return true;
	return false;
}

static bool contains(const struct loaded_module *module, uint64_t address)
{
	const struct module_facts *facts = module_facts(module->file->module);
	return address >= module->bias + facts->start && address < module->bias + facts->end;
}

bool loaded_find(struct loaded_modules *loaded, struct catalog *catalog, pid_t pid, int memory,
		 const mapping_list *mappings, struct error *err)
{
	uint64_t loader = proc_auxiliary(pid, AT_BASE), entry = proc_auxiliary(pid, AT_ENTRY);
	fail(err, "cannot find the program of process %d", pid);
	vector_each(mapping, mappings) {
		if (!mapping->is_executable || mapping->is_shared || !mapping->inode ||
		    strncmp(mapping->path, "/memfd:stylet-", strlen("/memfd:stylet-")) == 0)
			continue;
		struct error cause;
		struct loaded_module module = {
			catalog_open_mapped(catalog, pid, memory, mappings, mapping, &cause), 0, ROLE_LIBRARY
		};
		if (!module.file && entry >= mapping->start && entry < mapping->end)
			*err = cause;
		if (!module.file || !mapping_bias(module.file, mapping, &module.bias) ||
		    is_listed(loaded, &module))
			continue;
		if (contains(&module, entry)) {
			loaded->program = module.file;
			module.role = role_of_program(module.file->module);
		} else if (loader && contains(&module, loader)) {
			module.role = ROLE_LOADER;
		}
		vector_push(&loaded->all, module);
	}
	return loaded->program;
}

bool loaded_survey(struct loaded_modules *loaded, file_list *files, struct catalog *catalog, pid_t pid,
		   struct error *err)
{
	scoped_mappings mappings = { 0 };
	scoped_fd memory = proc_open(pid, "mem", O_RDONLY);
	if (!proc_mappings(pid, &mappings, err) || !loaded_find(loaded, catalog, pid, memory, &mappings, err))
		return false;
	vector_each(module, &loaded->all)
		vector_push(files, module->file);
	return true;
}
