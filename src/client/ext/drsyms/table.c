#include "client/ext/drsyms/table.h"

#include <string.h>
#include <sys/param.h>

#include "drsyms.h"
#include "symbols/internal.h"
#include "symbols/spelling.h"

static void add_symbol(struct symbol_table *table, const Elf64_Sym *symbol, const char *name,
		       bool is_old_version)
{
	int type = ELF64_ST_TYPE(symbol->st_info);
	if (!name || !*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
	    type == STT_SECTION || type == STT_FILE || type == STT_TLS || symbol->st_value < table->base)
		return;
	const char *version = strchr(name, '@');
	is_old_version |= version && version[1] != '@';
	int merit = 8 * !is_old_version + 4 * (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) +
		    2 * (symbol->st_size != 0) + (*name != '_');
	vector_push(&table->symbols,
		    (struct named_range){ symbol->st_value, symbol->st_size, name, 0, merit });
}

static void add_static_symbols(struct symbol_table *table, const struct module *file)
{
	GElf_Shdr header;
	Elf_Data *data = gelf_getshdr(file->symtab, &header) ? elf_getdata(file->symtab, NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
		add_symbol(table, &symbol, elf_strptr(file->symbol_file, header.sh_link, symbol.st_name),
			   false);
}

static void add_dynamic_symbols(struct symbol_table *table, const struct module *file)
{
	Elf64_Sym symbol;
	for (uint64_t i = 0, count = module_dynamic_symbol_count(file);
	     i < count && module_dynamic_symbol(file, i, &symbol); i++)
		add_symbol(table, &symbol, strings_at(file->dynamic_strings, symbol.st_name),
			   module_symbol_is_old(file, i));
}

static int by_address(const void *left, const void *right)
{
	const struct named_range *a = left, *b = right;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return a->merit - b->merit ?: strcmp(b->name, a->name);
}

struct symbol_table *symbol_table_open(const char *path)
{
	file_t file = dr_file_exists(path) ? dr_open_file(path, DR_FILE_READ) : INVALID_FILE;
	struct module *module;
	struct error ignored;
	if (file == INVALID_FILE || !module_open(&module, file, path, &ignored))
		return NULL;
	struct symbol_table *table = allocate(1, sizeof(*table));
	*table = (struct symbol_table){ .module = module,
					.debug = debug_open(module),
					.base = module_facts(module)->start };
	const struct module *unstripped = debug_symbols(table->debug);
	table->has_symtab = unstripped->symtab;
	if (table->has_symtab)
		add_static_symbols(table, unstripped);
	else
		add_dynamic_symbols(table, module);
	vector_sort(&table->symbols, by_address);
	uint64_t reach = 0;
	vector_each(symbol, &table->symbols)
		symbol->reach = reach = MAX(reach, symbol->address + symbol->size);
	hashtable_init_ex(&table->by_name, 8, HASH_STRING, true, false, NULL, NULL, NULL);
	return table;
}

void symbol_table_close(void *table)
{
	struct symbol_table *it = table;
	hashtable_delete(&it->by_name);
	vector_free(&it->symbols);
	debug_close(it->debug);
	module_close(it->module);
	free(it);
}

const struct named_range *symbol_table_at(const struct symbol_table *table, uint64_t address)
{
	const struct named_range *all = table->symbols.items;
	size_t count = keyed_count_below(&table->symbols, address + 1);
	for (size_t i = count; i-- && all[i].reach > address;)
		if (range_holds(all[i].address, all[i].size, address))
			return &all[i];
	// Assembly often gives no size.
	bool is_open_ended = count && !all[count - 1].size && address < module_facts(table->module)->end;
	return is_open_ended ? &all[count - 1] : NULL;
}

static void empty_template_arguments(char *name)
{
	char *to = name;
	int depth = 0;
	for (const char *from = name; *from;) {
		size_t length = 1;
		if (strncmp(from, "operator", strlen("operator")) == 0 && (from == name || from[-1] == ':'))
			length = strlen("operator") + strspn(from + strlen("operator"), "<>=-*");
		depth -= length == 1 && *from == '>' && depth;
		if (!depth)
			to = (char *)memmove(to, from, length) + length;
		depth += length == 1 && *from == '<';
		from += length;
	}
	*to = 0;
}

char *symbol_spelling(const char *name, uint flags)
{
	if (!(flags & (DRSYM_DEMANGLE | DRSYM_DEMANGLE_FULL)))
		return NULL;
	if (!name_is_mangled(name))
		return strstr(name, "@@") ? strndup(name, strcspn(name, "@")) : NULL;
	char *bare = text_format("%.*s", (int)strcspn(name, "@"), name);
	char *spelling = name_demangled(bare, flags & DRSYM_DEMANGLE_FULL ? DEMANGLE_FULL : DEMANGLE_SHORT);
	free(bare);
	if (spelling && !(flags & DRSYM_DEMANGLE_FULL))
		empty_template_arguments(spelling);
	return spelling;
}

// Takes the name, which may be NULL.
static void index_as(struct symbol_table *table, struct named_range *symbol, char *name)
{
	const struct named_range *rival = name ? hashtable_lookup(&table->by_name, name) : NULL;
	if (name && (!rival || rival->merit < symbol->merit))
		hashtable_add_replace(&table->by_name, name, symbol);
	free(name);
}

const struct named_range *symbol_table_find(struct symbol_table *table, const char *name)
{
	if (needs_building(&table->indexes_mangled))
		vector_each(symbol, &table->symbols) {
			index_as(table, symbol, text_copy(symbol->name));
			if (strchr(symbol->name, '@'))
				index_as(table, symbol, strndup(symbol->name, strcspn(symbol->name, "@")));
		}
	if (!hashtable_lookup(&table->by_name, (void *)name) && needs_building(&table->indexes_demangled))
		vector_each(symbol, &table->symbols) {
			// A clone or a cold part demangles to its function's name.
			if (strchr(symbol->name, '.') && !strchr(symbol->name, '@'))
				continue;
			index_as(table, symbol, symbol_spelling(symbol->name, DRSYM_DEMANGLE));
			index_as(table, symbol, symbol_spelling(symbol->name, DRSYM_DEMANGLE_FULL));
		}
	return hashtable_lookup(&table->by_name, (void *)name);
}
