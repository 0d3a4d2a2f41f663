// The list of modules: from the memory map at a start, and then from the loader's system calls.
#include "client/host/modules.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/scoped.h"
#include "client/boot/raw.h"
#include "client/host/beacon.h"
#include "client/host/core/lock.h"
#include "client/host/core/thread.h"
#include "client/host/engine.h"
#include "client/host/recovery.h"
#include "client/host/sites.h"
#include "client/host/upcalls.h"
#include "patch/catalog.h"
#include "process/mappings.h"

static VECTOR(struct loaded_module *) modules;
static struct catalog catalog = { .is_own = true };
// The descriptor from which a loader has mapped code last, which it will close when it has mapped the rest.
static int loading_fd = -1;
static bool is_announcing;

size_t modules_count(void)
{
	return modules.count;
}

struct loaded_module *modules_at(size_t index)
{
	return modules.items[index];
}

struct loaded_module *modules_holding(uint64_t address)
{
	vector_each(module, &modules)
		if (address >= (*module)->start && address < (*module)->end)
			return *module;
	return NULL;
}

// The program's come before a private one of the same name.
struct loaded_module *modules_named(const char *name)
{
	struct loaded_module *found = NULL;
	vector_each(item, &modules) {
		struct loaded_module *module = *item;
		if ((!found || (found->is_private && !module->is_private)) &&
		    (strcmp(module->path, name) == 0 || strcmp(module->name, name) == 0 ||
		     strcmp(basename(module->path), name) == 0))
			found = module;
	}
	return found;
}

struct loaded_module *modules_program(void)
{
	vector_each(module, &modules)
		if ((*module)->is_program)
			return *module;
	return NULL;
}

// A loader ends its work on a module by making the start of its data read-only.
static bool is_relocated(const struct loaded_module *module)
{
	if (module->has_run)
		return true;
	uint64_t relro = module_facts(module->file)->relro;
	if (!relro)
		return host.stage == HOST_RUNNING && !is_announcing;
	scoped_mappings mappings = { 0 };
	struct error ignored;
	proc_mappings(host.pid, &mappings, &ignored);
	const struct mapping *mapping = mapping_at(&mappings, module->bias + relro);
	return mapping && !mapping->is_writable;
}

static void call_resolver(void *user)
{
	uint64_t *address = user;
	*address = ((uint64_t(*)(void)) * address)();
}

uint64_t modules_resolve(struct loaded_module *module, uint64_t address)
{
	if (module->file && module_is_resolver(module->file, address - module->bias) && is_relocated(module))
		host_try(call_resolver, &address);
	return address;
}

uint64_t modules_export(struct loaded_module *module, const char *symbol)
{
	uint64_t address;
	return module->file && module_export(module->file, symbol, &address)
		       ? modules_resolve(module, module->bias + address)
		       : 0;
}

static struct loaded_module *add(struct module *file, uint64_t bias)
{
	const struct module_facts *facts = module_facts(file);
	struct loaded_module *module = allocate(1, sizeof(*module));
	*module = (struct loaded_module){ .path = module_path(file),
					  .name = facts->soname ? facts->soname : basename(module_path(file)),
					  .start = bias + facts->start,
					  .end = bias + facts->end,
					  .bias = bias,
					  .file = file };
	vector_push(&modules, module);
	return module;
}

static void drop(size_t index)
{
	struct loaded_module *module = modules.items[index];
	sites_unload(module);
	if (!module->is_private && host.stage == HOST_RUNNING)
		host.engine->module_unloading(module);
	else if (module->patched)
		host.default_engine->module_unloading(module);
	vector_remove(&modules, index);
	if (module->owns_file)
		module_close(module->file);
	free(module);
}

static void unload(struct loaded_module *module)
{
	if (module->is_announced)
		host.upcalls->module_unloading(module);
	host_lock();
	for (size_t i = 0; i < modules.count; i++)
		if (modules.items[i] == module)
			drop(i);
	host_unlock();
}

static bool is_within(const address_ranges *ranges, uint64_t address)
{
	vector_each(range, ranges)
		if (address - range->address < range->size)
			return true;
	return false;
}

// Of the private libraries, clients are shown themselves and this one.
static bool is_shown(const struct mapping *mapping)
{
	return ((uint64_t)modules_survey >= mapping->start && (uint64_t)modules_survey < mapping->end) ||
	       client_holding(mapping->start);
}

static void add_mapped(const mapping_list *mappings, const struct mapping *mapping, int memory,
		       bool is_private)
{
	struct error err;
	uint64_t bias;
	struct module_file *file = catalog_open_mapped(&catalog, host.pid, memory, mappings, mapping, &err);
	if (!file || !mapping_bias(file, mapping, &bias))
		return;
	struct loaded_module *module = add(file->module, bias);
	static uint64_t entry, loader;
	if (!entry) {
		entry = proc_auxiliary(host.pid, AT_ENTRY);
		loader = proc_auxiliary(host.pid, AT_BASE);
	}
	module->is_program = entry >= module->start && entry < module->end;
	module->is_loader = loader >= module->start && loader < module->end;
	module->is_private = is_private;
	module->has_run = host.has_run || is_private || !mapping->inode;
	module->identity = file->identity;
	if (host.stage == HOST_RUNNING && !is_private)
		host.engine->module_loaded(module);
}

static struct loaded_module *find_gone(const mapping_list *mappings)
{
	struct loaded_module *gone = NULL;
	host_lock();
	vector_each(module, &modules) {
		const struct mapping *mapping = mapping_at(mappings, (*module)->start);
		if (!mapping || ((*module)->identity.st_ino && mapping->inode &&
				 mapping->inode != (*module)->identity.st_ino))
			gone = *module;
	}
	host_unlock();
	return gone;
}

void modules_survey(void)
{
	scoped_mappings mappings = { 0 };
	address_ranges private = { 0 };
	struct error err;
	if (!proc_mappings(host.pid, &mappings, &err))
		return;
	for (struct loaded_module *gone; host.stage != HOST_RUNNING && (gone = find_gone(&mappings));)
		unload(gone);
	scoped_fd memory = proc_open(host.pid, "mem", O_RDONLY);
	beacon_list_private(&mappings, &private);
	host_lock();
	vector_each(mapping, &mappings) {
		bool is_private = is_within(&private, mapping->start);
		if (mapping->is_executable && !mapping->is_shared &&
		    (mapping->inode || strcmp(mapping->path, "[vdso]") == 0) &&
		    strncmp(mapping->path, "/memfd:stylet-", strlen("/memfd:stylet-")) != 0 &&
		    !modules_holding(mapping->start) && (!is_private || is_shown(mapping)))
			add_mapped(&mappings, mapping, memory, is_private);
	}
	host_unlock();
	vector_free(&private);
}

static struct loaded_module *take_unannounced(void)
{
	struct loaded_module *found = NULL;
	host_lock();
	for (size_t i = modules.count; i--;)
		if (!modules.items[i]->is_announced)
			found = modules.items[i];
	if (found)
		found->is_announced = true;
	host_unlock();
	return found;
}

void modules_announce(void)
{
	sites_hold_commits();
	is_announcing = true;
	for (struct loaded_module *module; (module = take_unannounced());)
		host.upcalls->module_loaded(module);
	is_announcing = false;
	sites_release_commits();
}

struct mapped_code {
	uint64_t address, size, offset;
	int fd;
};

static void note_code(void *user)
{
	const struct mapped_code *code = user;
	struct error err;
	struct module_file file = { 0 };
	uint64_t bias;
	scoped_memory char *link = text_format("fd/%d", code->fd);
	scoped_memory char *path = proc_link(host.pid, link);
	if (!module_open(&file.module, fcntl(code->fd, F_DUPFD_CLOEXEC, 0), path ? path : "", &err))
		return;
	host_lock();
	if (mapping_completes_code(&file, code->address, code->offset, code->size, &bias) &&
	    !modules_holding(code->address)) {
		struct loaded_module *module = add(file.module, bias);
		module->owns_file = true;
		fstat(code->fd, &module->identity);
		host.engine->module_loaded(module);
		loading_fd = code->fd;
	} else {
		module_close(file.module);
	}
	host_unlock();
}

void modules_code_mapped(uint64_t address, uint64_t size, int fd, uint64_t offset)
{
	struct mapped_code code;
	code.address = address, code.size = size, code.offset = offset, code.fd = fd;
	if (host.stage == HOST_RUNNING && host_may_call(__NR_readlink) && host_may_call(__NR_fcntl))
		thread_call_freely(note_code, &code);
}

static void announce(void *user)
{
	(void)user;
	modules_announce();
}

void modules_closing(int fd)
{
	if (fd < 0 || fd != __atomic_load_n(&loading_fd, __ATOMIC_RELAXED))
		return;
	loading_fd = -1;
	thread_call_freely(announce, NULL);
}

static struct loaded_module *find_within(const struct address_range *range)
{
	struct loaded_module *found = NULL;
	host_lock();
	vector_each(module, &modules)
		if ((*module)->start >= range->address && (*module)->end <= range->address + range->size)
			found = *module;
	host_unlock();
	return found;
}

static void unload_within(void *range)
{
	for (struct loaded_module *module; (module = find_within(range));)
		unload(module);
}

void modules_unmapping(uint64_t start, uint64_t end)
{
	struct address_range range;
	range.address = start, range.size = end - start;
	if (find_within(&range))
		thread_call_freely(unload_within, &range);
}

void modules_forget(void)
{
	sites_unload(NULL);
	while (modules.count)
		drop(modules.count - 1);
	catalog_free(&catalog);
}
