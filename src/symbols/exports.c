// What a module offers to others through its dynamic symbol table.
#include "symbols/internal.h"

bool module_export(const struct module *module, const char *name, uint64_t *address_ret)
{
	bool found = false;
	Elf64_Sym symbol;
	for (uint64_t i = 0, count = module_dynamic_symbol_count(module);
	     i < count && module_dynamic_symbol(module, i, &symbol); i++) {
		const char *spelling = strings_at(module->dynamic_strings, symbol.st_name);
		if (!spelling || *spelling != *name || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_shndx == SHN_ABS || ELF64_ST_TYPE(symbol.st_info) == STT_TLS ||
		    strcmp(spelling, name) != 0)
			continue;
		found = true;
		*address_ret = symbol.st_value;
		uint64_t versions = module->dynamic.symbol_versions;
		if (!versions ||
		    !(cursor_peek(module_cursor(module, versions + 2 * i, 2), 0, 2) & VERSION_HIDDEN))
			break;
	}
	return found;
}

bool module_is_resolver(struct module *module, uint64_t address)
{
	size_t count;
	const struct symbol *symbols = module_symbols_at(module, address, &count);
	for (size_t i = 0; i < count; i++)
		if (symbols[i].type == STT_GNU_IFUNC)
			return true;
	return false;
}
