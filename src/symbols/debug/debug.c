// The life of a module's debug information, and small tools for the rest of the folder.
#include "base/table.h"
#include "symbols/debug/internal.h"

struct pair {
	uintptr_t key;
	const void *value;
};

void *map_get(htab_t map, uintptr_t key)
{
	const struct pair *pair = htab_find(map, &(struct pair){ .key = key });
	return pair ? (void *)pair->value : NULL;
}

void map_put(htab_t map, uintptr_t key, const void *value)
{
	struct pair pair = { key, value };
	struct pair **slot = (struct pair **)htab_find_slot(map, &pair, INSERT);
	if (!*slot)
		*slot = allocate(1, sizeof(pair));
	**slot = pair;
}

void *debug_keep(struct debug *debug, void *block)
{
	vector_push(&debug->kept, block);
	return block;
}

struct debug *debug_open(struct module *module)
{
	struct debug *debug = allocate(1, sizeof(*debug));
	debug->module = module;
	debug->units = table_by_word(free);
	debug->types = table_by_word(free);
	debug->prefixes = table_by_word(free);
	debug->entries = table_by_word(free);
	debug->signatures = table_by_word(free);
	debug->sources = table_by_word(free);
	debug->expressions = expression_table();
	return debug;
}

static void unit_free(struct unit *unit)
{
	vector_free(&unit->functions);
	vector_free(&unit->inlined);
	vector_free(&unit->sources);
	vector_free(&unit->definitions);
	vector_free(&unit->names);
	vector_free(&unit->imports);
	free(unit);
}

void debug_close(struct debug *debug)
{
	if (!debug)
		return;
	debug_close_files(debug);
	vector_each(unit, &debug->indexed)
		unit_free(*unit);
	vector_each(block, &debug->kept)
		free(*block);
	htab_delete(debug->units);
	htab_delete(debug->types);
	htab_delete(debug->prefixes);
	htab_delete(debug->entries);
	htab_delete(debug->signatures);
	htab_delete(debug->sources);
	htab_delete(debug->expressions);
	vector_free(&debug->kept);
	vector_free(&debug->unit_dies);
	vector_free(&debug->unit_spans);
	vector_free(&debug->indexed);
	vector_free(&debug->names);
	vector_free(&debug->marks);
	vector_free(&debug->stubs);
	vector_free(&debug->slots);
	vector_free(&debug->data_slots);
	vector_free(&debug->data_symbols);
	vector_free(&debug->references);
	free(debug);
}

static bool is_form_of(const char *found, const char *name)
{
	found += strncmp(found, ".zdebug", strlen(".zdebug")) == 0 ? 2 : found[0] == '.';
	size_t length = strlen(++name);
	return strncmp(found, name, length) == 0 && (!found[length] || strcmp(found + length, ".dwo") == 0);
}

struct cursor elf_section(Elf *elf, const char *name)
{
	size_t names = 0;
	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *found =
			gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		Elf_Data *data = found && is_form_of(found, name) ? elf_getdata(section, NULL) : NULL;
		if (!data || !data->d_buf)
			continue;
		return (struct cursor){ .next = data->d_buf,
					.left = data->d_size,
					.address = header.sh_addr };
	}
	return (struct cursor){ .failed = true };
}
