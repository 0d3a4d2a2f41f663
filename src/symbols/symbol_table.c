// The symbols that lie in code, from .symtab and the dynamic symbol table.
#include <sys/param.h>

#include "symbols/internal.h"

static void add_symbol(struct module *module, const Elf64_Sym *symbol, struct strings names, uint16_t version)
{
	uint8_t type = ELF64_ST_TYPE(symbol->st_info);
	const char *name = strings_at(names, symbol->st_name);
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || type == STT_SECTION ||
	    type == STT_FILE || type == STT_TLS || !name || !module_code_section_at(module, symbol->st_value))
		return;
	vector_push(&module->symbols, (struct symbol){
					      .address = symbol->st_value,
					      .name = name,
					      .size = (uint32_t)MIN(symbol->st_size, UINT32_MAX),
					      .version = version,
					      .type = type,
					      .is_global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
				      });
}

// Only the hash tables tell how long the dynamic symbol table is.
uint64_t module_dynamic_symbol_count(const struct module *module)
{
	if (!module->dynamic.standard[DT_SYMTAB])
		return 0;
	if (module->dynamic.standard[DT_HASH])
		return cursor_peek(module_cursor(module, module->dynamic.standard[DT_HASH], 8), 4, 4);
	if (!module->dynamic.gnu_hash)
		return 0;

	struct cursor in = module_cursor(module, module->dynamic.gnu_hash, UINT64_MAX);
	uint64_t buckets = cursor_unsigned(&in, 4);
	uint64_t first_hashed = cursor_unsigned(&in, 4);
	uint64_t filter_words = cursor_unsigned(&in, 4);
	cursor_skip(&in, 4 + 8 * filter_words);
	uint64_t last = 0;
	for (uint64_t i = 0; i < buckets && !in.failed; i++) {
		uint64_t chain = cursor_unsigned(&in, 4);
		last = MAX(last, chain);
	}
	if (last < first_hashed)
		return first_hashed;
	cursor_skip(&in, 4 * (last - first_hashed));
	while (!(cursor_unsigned(&in, 4) & 1) && !in.failed)
		last++;
	return last + 1;
}

bool module_dynamic_symbol(const struct module *module, uint64_t index, Elf64_Sym *symbol_ret)
{
	uint64_t table = module->dynamic.standard[DT_SYMTAB];
	struct cursor in = module_cursor(module, table + index * sizeof(*symbol_ret), sizeof(*symbol_ret));
	return table && cursor_copy(&in, symbol_ret, sizeof(*symbol_ret));
}

bool module_symbol_is_old(const struct module *module, uint64_t index)
{
	uint64_t versions = module->dynamic.symbol_versions;
	return versions && cursor_peek(module_cursor(module, versions + 2 * index, 2), 0, 2) & VERSION_HIDDEN;
}

static void add_dynamic_symbols(struct module *module)
{
	const struct dynamic_tags *tags = &module->dynamic;
	uint64_t count = module_dynamic_symbol_count(module);
	struct cursor symbols = module_cursor(module, tags->standard[DT_SYMTAB], count * sizeof(Elf64_Sym));
	struct cursor versions =
		module_cursor(module, tags->symbol_versions, tags->symbol_versions ? 2 * count : 0);
	vector_reserve(&module->symbols, symbols.left / sizeof(Elf64_Sym));
	for (Elf64_Sym symbol; cursor_copy(&symbols, &symbol, sizeof(symbol));)
		add_symbol(module, &symbol, module->dynamic_strings, (uint16_t)cursor_unsigned(&versions, 2));
}

static void add_static_symbols(struct module *module)
{
	GElf_Shdr header;
	if (!gelf_getshdr(module->symtab, &header))
		return;
	Elf_Data *table = elf_rawdata(module->symtab, NULL);
	Elf_Data *text = elf_rawdata(elf_getscn(module->symbol_file, header.sh_link), NULL);
	if (!table || !text)
		return;
	struct strings names = strings_from(text->d_buf, text->d_size);
	struct cursor symbols = { .next = table->d_buf, .left = table->d_size };
	for (Elf64_Sym symbol; cursor_copy(&symbols, &symbol, sizeof(symbol));)
		add_symbol(module, &symbol, names, 0);
}

void module_load_symbols(struct module *module)
{
	if (!needs_building(&module->built.symbols))
		return;
	add_dynamic_symbols(module);
	if (module->symtab)
		add_static_symbols(module);
	else if (module->facts.is_go)
		go_add_symbols(module);
	keyed_sort(&module->symbols);
}

const struct symbol *module_symbols_at(struct module *module, uint64_t address, size_t *count_ret)
{
	module_load_symbols(module);
	size_t first = keyed_count_below(&module->symbols, address), end = first;
	while (end < module->symbols.count && module->symbols.items[end].address == address)
		end++;
	*count_ret = end - first;
	return &module->symbols.items[first];
}

const char *symbol_version(const struct module *module, const struct symbol *symbol)
{
	unsigned wanted = symbol->version & VERSION_INDEX;
	if (wanted <= VER_NDX_GLOBAL || !module->dynamic.version_definitions)
		return NULL;
	struct cursor in = module_cursor(module, module->dynamic.version_definitions, UINT64_MAX);
	for (unsigned seen = 0; seen < VERSION_INDEX; seen++) {
		Elf64_Verdef definition;
		struct cursor entry = in;
		if (!cursor_copy(&entry, &definition, sizeof(definition)))
			break;
		if (definition.vd_ndx == wanted)
			return strings_at(module->dynamic_strings, cursor_peek(in, definition.vd_aux, 4));
		if (!definition.vd_next)
			break;
		cursor_skip(&in, definition.vd_next);
	}
	return NULL;
}

const struct label *module_labels(struct module *module, size_t *count_ret)
{
	if (needs_building(&module->built.labels)) {
		module_load_symbols(module);
		struct label *last = NULL;
		vector_each(symbol, &module->symbols) {
			if (!last || last->address != symbol->address)
				last = vector_push(&module->labels,
						   (struct label){ .address = symbol->address });
			last->size = MAX(last->size, symbol->size);
			last->is_object |= symbol->type == STT_OBJECT;
		}
	}
	*count_ret = module->labels.count;
	return module->labels.items;
}
