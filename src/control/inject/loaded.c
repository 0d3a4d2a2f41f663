#include "control/inject/loaded.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/scoped.h"
#include "process/starting.h"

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
	err->number = entry && mappings->count ? 0 : ESRCH;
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

// `saw_exec_ret` tells that the process changed its program meanwhile, so that what was read may not agree.
static bool survey_once(struct loaded_modules *loaded, struct catalog *catalog, pid_t pid, bool *saw_exec_ret,
			struct error *err)
{
	pid_t thread = live_thread(pid) ?: pid;
	scoped_mappings mappings = { 0 };
	scoped_fd memory = proc_open(thread, "mem", O_RDONLY);
	bool was_in_exec = process_is_in_exec(thread);
	loaded->all.count = 0;
	loaded->program = NULL;
	bool ok = proc_mappings(thread, &mappings, err) &&
		  loaded_find(loaded, catalog, thread, memory, &mappings, err);
	// An exec ends the other threads, and the descriptor stays with the memory that it leaves.
	bool has_lost_thread = !ok && (err->number == ESRCH || err->number == ENOENT);
	*saw_exec_ret = was_in_exec || has_lost_thread || pread(memory, &(char){ 0 }, 1, 0) == 0;
	return ok;
}

bool loaded_survey(struct loaded_modules *loaded, file_list *files, struct catalog *catalog, pid_t pid,
		   struct error *err)
{
	int64_t deadline = monotonic_ns() + START_PATIENCE_NS;
	bool saw_exec, ok = survey_once(loaded, catalog, pid, &saw_exec, err);
	while (saw_exec && process_lives(pid) && monotonic_ns() < deadline) {
		process_await_start(pid);
		ok = survey_once(loaded, catalog, pid, &saw_exec, err);
	}
	vector_each(module, &loaded->all)
		vector_push(files, module->file);
	return ok;
}
