#include "drsyms.h"

#include <dwarf.h>
#include <string.h>

#include "base/scoped.h"
#include "client/ext/drcontainers/guard.h"
#include "client/ext/drsyms/table.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "symbols/debug/internal.h"
#include "symbols/spelling.h"

// By path. Its lock guards all of drsyms, and stays once it is made.
static hashtable_t tables;
static int users;

drsym_error_t drsym_init(int shmid)
{
	if (shmid)
		return DRSYM_ERROR_NOT_IMPLEMENTED;
	host_lock();
	if (!tables.lock)
		hashtable_init_ex(&tables, 4, HASH_STRING, true, true, symbol_table_close, NULL, NULL);
	host_unlock();
	GUARD(&tables);
	users++;
	return DRSYM_SUCCESS;
}

static void note_use(void *table, void *is_in_use)
{
	*(bool *)is_in_use |= ((struct symbol_table *)table)->enumerations != 0;
}

drsym_error_t drsym_exit(void)
{
	GUARD(&tables);
	if (!users)
		return DRSYM_ERROR;
	bool is_in_use = false;
	hashtable_apply_to_all_payloads_user_data(&tables, note_use, &is_in_use);
	if (users == 1 && is_in_use)
		return DRSYM_ERROR_RECURSIVE;
	if (--users == 0)
		hashtable_clear(&tables);
	return DRSYM_SUCCESS;
}

drsym_error_t drsym_free_resources(const char *modpath)
{
	if (!modpath)
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	const struct symbol_table *table = users ? hashtable_lookup(&tables, (void *)modpath) : NULL;
	if (table && table->enumerations)
		return DRSYM_ERROR_RECURSIVE;
	return table && hashtable_remove(&tables, (void *)modpath) ? DRSYM_SUCCESS : DRSYM_ERROR;
}

static struct symbol_table *table_of(const char *path, const char *caller)
{
	if (!users)
		host_misuse("%s: call drsym_init() first", caller);
	struct symbol_table *table = hashtable_lookup(&tables, (void *)path);
	if (!table && (table = symbol_table_open(path)))
		hashtable_add(&tables, (void *)path, table);
	return table;
}

static bool has_lines(const struct symbol_table *table)
{
	struct error ignored;
	return debug_require(table->debug, &ignored);
}

static drsym_debug_kind_t kind_of(const struct symbol_table *table)
{
	return (table->has_symtab ? DRSYM_SYMBOLS | DRSYM_ELF_SYMTAB : 0) |
	       (has_lines(table) ? DRSYM_LINE_NUMS | DRSYM_DWARF_LINE : 0);
}

// Returns the whole length.
static size_t copy_text(char *to, size_t room, const char *text)
{
	if (to && room)
		*(char *)mempcpy(to, text, strnlen(text, room - 1)) = 0;
	return strlen(text);
}

// Returns the name, to be freed.
static char *describe(const struct symbol_table *table, const struct named_range *symbol, uint flags,
		      drsym_info_t *info)
{
	char *name = symbol_spelling(symbol->name, flags) ?: text_copy(symbol->name);
	info->name_available_size = strlen(name);
	info->start_offs = symbol->address - table->base;
	info->end_offs = info->start_offs + symbol->size;
	info->flags = flags & (DRSYM_DEMANGLE | DRSYM_DEMANGLE_FULL);
	info->debug_kind = kind_of(table);
	info->line = info->line_offs = info->type_id = 0;
	info->file_available_size = copy_text(info->file, info->file_size, "");
	return name;
}

drsym_error_t drsym_lookup_address(const char *modpath, size_t modoffs, drsym_info_t *info, uint flags)
{
	if (!modpath || !info)
		return DRSYM_ERROR_INVALID_PARAMETER;
	if (info->struct_size != sizeof(*info))
		return DRSYM_ERROR_INVALID_SIZE;
	GUARD(&tables);
	struct symbol_table *table = table_of(modpath, __func__);
	if (!table)
		return DRSYM_ERROR_LOAD_FAILED;
	uint64_t address = table->base + modoffs;
	const struct named_range *symbol = symbol_table_at(table, address);
	if (!symbol)
		return DRSYM_ERROR_SYMBOL_NOT_FOUND;
	char *name = describe(table, symbol, flags, info);
	copy_text(info->name, info->name_size, name);
	free(name);
	struct debug_line line;
	if (!debug_line_at(table->debug, address, &line))
		return DRSYM_ERROR_LINE_NOT_AVAILABLE;
	info->file_available_size = copy_text(info->file, info->file_size, line.file);
	info->line = line.line;
	info->line_offs = address - line.address;
	return DRSYM_SUCCESS;
}

drsym_error_t drsym_lookup_symbol(const char *modpath, const char *symbol, size_t *modoffs, uint flags)
{
	(void)flags; // all spellings are tried
	if (!modpath || !symbol || !modoffs)
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	struct symbol_table *table = table_of(modpath, __func__);
	if (!table)
		return DRSYM_ERROR_LOAD_FAILED;
	const char *mark = strchr(symbol, '!');
	bool names_module = mark && !memmem(symbol, (size_t)(mark - symbol), "operator", strlen("operator"));
	const struct named_range *found = symbol_table_find(table, names_module ? mark + 1 : symbol);
	*modoffs = found ? found->address - table->base : 0;
	return found ? DRSYM_SUCCESS : DRSYM_ERROR_SYMBOL_NOT_FOUND;
}

drsym_error_t drsym_get_module_debug_kind(const char *modpath, drsym_debug_kind_t *kind)
{
	if (!modpath || !kind)
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	const struct symbol_table *table = table_of(modpath, __func__);
	*kind = table ? kind_of(table) : 0;
	return table ? DRSYM_SUCCESS : DRSYM_ERROR_LOAD_FAILED;
}

drsym_error_t drsym_module_has_symbols(const char *modpath)
{
	if (!modpath)
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	const struct symbol_table *table = table_of(modpath, __func__);
	return !table ? DRSYM_ERROR_LOAD_FAILED : table->has_symtab ? DRSYM_SUCCESS : DRSYM_ERROR;
}

size_t drsym_demangle_symbol(char *dst, size_t dst_sz, const char *mangled, uint flags)
{
	if (!mangled)
		return 0;
	char *name = name_is_mangled(mangled) ? symbol_spelling(mangled, flags | DRSYM_DEMANGLE) : NULL;
	size_t size = copy_text(dst, dst_sz, name ?: mangled) + 1;
	size = name ? size : 0;
	free(name);
	return size;
}

// With one of the two callbacks.
static drsym_error_t enumerate(const char *path, drsym_enumerate_cb brief, drsym_enumerate_ex_cb full,
			       void *data, uint flags)
{
	if (!path || (!brief && !full))
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	struct symbol_table *table = table_of(path, "drsym_enumerate_symbols");
	if (!table)
		return DRSYM_ERROR_LOAD_FAILED;
	table->enumerations++;
	bool goes_on = true;
	for (size_t i = 0; goes_on && i < table->symbols.count; i++) {
		const struct named_range *symbol = &table->symbols.items[i];
		drsym_info_t info = { .struct_size = sizeof(info) };
		char *name =
			full ? describe(table, symbol, flags, &info) : symbol_spelling(symbol->name, flags);
		info.name = name;
		info.name_size = info.name_available_size + 1;
		goes_on = full ? full(&info, DRSYM_ERROR_LINE_NOT_AVAILABLE, data)
			       : brief(name ?: symbol->name, symbol->address - table->base, data);
		free(name);
	}
	table->enumerations--;
	return DRSYM_SUCCESS;
}

drsym_error_t drsym_enumerate_symbols(const char *modpath, drsym_enumerate_cb callback, void *data,
				      uint flags)
{
	return enumerate(modpath, callback, NULL, data, flags);
}

drsym_error_t drsym_enumerate_symbols_ex(const char *modpath, drsym_enumerate_ex_cb callback,
					 size_t info_size, void *data, uint flags)
{
	return info_size == sizeof(drsym_info_t) ? enumerate(modpath, NULL, callback, data, flags)
						 : DRSYM_ERROR_INVALID_SIZE;
}

static bool enumerate_unit(const struct symbol_table *table, Dwarf_Die *unit,
			   drsym_enumerate_lines_cb callback, void *data)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	struct rows rows = rows_from(unit, 0);
	for (struct row row; rows_next(&rows, &row);) {
		// The linker leaves rows of code that it has dropped near address 0.
		if (row.ends_sequence || !module_code_section_at(table->module, row.at.address))
			continue;
		bool is_relative = row.file && row.file[0] != '/' && folder && folder[0] == '/';
		scoped_memory char *whole = is_relative ? text_format("%s/%s", folder, row.file) : NULL;
		drsym_line_info_t info = { dwarf_diename(unit), whole ?: row.file, row.line,
					   row.at.address - table->base };
		if (!callback(&info, data))
			return false;
	}
	return true;
}

drsym_error_t drsym_enumerate_lines(const char *modpath, drsym_enumerate_lines_cb callback, void *data)
{
	if (!modpath || !callback)
		return DRSYM_ERROR_INVALID_PARAMETER;
	GUARD(&tables);
	struct symbol_table *table = table_of(modpath, __func__);
	if (!table || !has_lines(table))
		return table ? DRSYM_ERROR_LINE_NOT_AVAILABLE : DRSYM_ERROR_LOAD_FAILED;
	table->enumerations++;
	vector_each(unit, debug_units(table->debug))
		if (!enumerate_unit(table, unit, callback, data))
			break;
	table->enumerations--;
	return DRSYM_SUCCESS;
}
