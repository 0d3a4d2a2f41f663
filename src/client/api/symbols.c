// Modules' exports and imports.
#include <string.h>

#include "client/api/services.h"
#include "client/host/core/lock.h"
#include "symbols/internal.h"

struct walk {
	const struct loaded_module *module;
	uint64_t next, count;
	Elf64_Sym symbol;
	const char *name;
};

// A copy, as the module may go at any time.
struct _dr_symbol_export_iterator_t {
	VECTOR(dr_symbol_export_t) symbols;
	size_t next;
};

struct _dr_symbol_import_iterator_t {
	dr_symbol_export_iterator_t names;
	dr_symbol_import_t current;
};

static struct walk walk_of(const struct loaded_module *module)
{
	uint64_t count = module && module->file ? module_dynamic_symbol_count(module->file) : 0;
	return (struct walk){ .module = module, .count = count };
}

static bool walk_on(struct walk *walk, bool wants_imports)
{
	for (; walk->next < walk->count; walk->next++) {
		const struct module *file = walk->module->file;
		Elf64_Sym *it = &walk->symbol;
		if (!module_dynamic_symbol(file, walk->next, it))
			return false;
		walk->name = strings_at(file->dynamic_strings, it->st_name);
		if (!walk->name || !*walk->name || (it->st_shndx == SHN_UNDEF) != wants_imports)
			continue;
		if (wants_imports ||
		    (it->st_shndx != SHN_ABS && ELF64_ST_TYPE(it->st_info) != STT_TLS &&
		     ELF64_ST_BIND(it->st_info) != STB_LOCAL && !module_symbol_is_old(file, walk->next)))
			return ++walk->next;
	}
	return false;
}

static dr_symbol_export_t export_of(const struct walk *walk)
{
	int type = ELF64_ST_TYPE(walk->symbol.st_info);
	return (dr_symbol_export_t){ .addr = (app_pc)(walk->module->bias + walk->symbol.st_value),
				     .is_indirect_code = type == STT_GNU_IFUNC,
				     .is_code = type == STT_FUNC || type == STT_GNU_IFUNC };
}

bool module_imports_any(const struct loaded_module *module, const char *const names[])
{
	for (struct walk walk = walk_of(module); walk_on(&walk, true);)
		for (const char *const *name = names; *name; name++)
			if (strcmp(walk.name, *name) == 0)
				return true;
	return false;
}

generic_func_t dr_get_proc_address(module_handle_t lib, const char *name)
{
	require(name, "the name is NULL");
	host_lock();
	struct loaded_module *module = modules_holding((uint64_t)lib);
	uint64_t address = module ? modules_export(module, name) : 0;
	host_unlock();
	return (generic_func_t)address;
}

bool dr_get_proc_address_ex(module_handle_t lib, const char *name, dr_export_info_t *info, size_t info_len)
{
	require(name, "the name is NULL");
	if (!info || info_len < sizeof(*info))
		return false;
	host_lock();
	struct walk walk = walk_of(modules_holding((uint64_t)lib));
	bool is_found = false;
	while (!is_found && walk_on(&walk, false))
		is_found = strcmp(walk.name, name) == 0;
	if (is_found) {
		dr_symbol_export_t found = export_of(&walk);
		*info = (dr_export_info_t){ (generic_func_t)found.addr, found.is_indirect_code };
	}
	host_unlock();
	return is_found;
}

// The result has room for either kind of iterator.
static void *gather(module_handle_t handle, bool wants_imports)
{
	host_lock();
	struct walk walk = walk_of(modules_holding((uint64_t)handle));
	dr_symbol_import_iterator_t *iterator = walk.module ? allocate(1, sizeof(*iterator)) : NULL;
	while (iterator && walk_on(&walk, wants_imports))
		vector_push(&iterator->names.symbols, export_of(&walk))->name = text_copy(walk.name);
	host_unlock();
	return iterator;
}

dr_symbol_export_iterator_t *dr_symbol_export_iterator_start(module_handle_t handle)
{
	return gather(handle, false);
}

bool dr_symbol_export_iterator_hasnext(dr_symbol_export_iterator_t *iter)
{
	return iter && iter->next < iter->symbols.count;
}

dr_symbol_export_t *dr_symbol_export_iterator_next(dr_symbol_export_iterator_t *iter)
{
	require(dr_symbol_export_iterator_hasnext(iter), "no symbol is left");
	return &iter->symbols.items[iter->next++];
}

void dr_symbol_export_iterator_stop(dr_symbol_export_iterator_t *iter)
{
	if (!iter)
		return;
	vector_each(symbol, &iter->symbols)
		free((char *)symbol->name);
	vector_free(&iter->symbols);
	free(iter);
}

dr_symbol_import_iterator_t *dr_symbol_import_iterator_start(module_handle_t handle,
							     dr_module_import_desc_t *from_module)
{
	require(!from_module, "ELF does not say which module an import comes from; pass NULL");
	return gather(handle, true);
}

bool dr_symbol_import_iterator_hasnext(dr_symbol_import_iterator_t *iter)
{
	return iter && dr_symbol_export_iterator_hasnext(&iter->names);
}

dr_symbol_import_t *dr_symbol_import_iterator_next(dr_symbol_import_iterator_t *iter)
{
	require(dr_symbol_import_iterator_hasnext(iter), "no symbol is left");
	iter->current.name = dr_symbol_export_iterator_next(&iter->names)->name;
	return &iter->current;
}

void dr_symbol_import_iterator_stop(dr_symbol_import_iterator_t *iter)
{
	dr_symbol_export_iterator_stop((dr_symbol_export_iterator_t *)iter);
}
