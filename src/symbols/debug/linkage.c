// What the linker and the loader decide: where variables are, and where the stubs of the PLT lead.
#include <errno.h>
#include <libiberty/demangle.h>

#include "base/scoped.h"
#include "base/text.h"
#include "symbols/debug/internal.h"

static void read_slots(struct debug *debug, unsigned table, unsigned size)
{
	struct module *module = debug->module;
	const uint64_t *tags = module->dynamic.standard;
	struct cursor in = module_cursor(module, tags[table], tags[table] ? tags[size] : 0);
	for (Elf64_Rela relocation; cursor_copy(&in, &relocation, sizeof(relocation));) {
		uint64_t type = ELF64_R_TYPE(relocation.r_info);
		struct symbol_slot slot = { .key = relocation.r_offset, .address = relocation.r_offset };
		Elf64_Sym symbol;
		if (type == R_X86_64_IRELATIVE) {
			slot.resolver = (uint64_t)relocation.r_addend;
			vector_push(&debug->slots, slot);
		}
		if ((type != R_X86_64_GLOB_DAT && type != R_X86_64_JUMP_SLOT) ||
		    !module_dynamic_symbol(module, ELF64_R_SYM(relocation.r_info), &symbol) ||
		    !(slot.name = strings_at(module->dynamic_strings, symbol.st_name)))
			continue;
		vector_push(&debug->slots, slot);
		if (type == R_X86_64_GLOB_DAT && symbol.st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) {
			slot.key = symbol.st_value;
			vector_push(&debug->data_slots, slot);
		}
	}
}

static void load_slots(struct debug *debug)
{
	if (!needs_building(&debug->built.slots))
		return;
	read_slots(debug, DT_RELA, DT_RELASZ);
	read_slots(debug, DT_JMPREL, DT_PLTRELSZ);
	keyed_sort(&debug->slots);
	keyed_sort(&debug->data_slots);
}

static const struct symbol_slot *slot_with_key(const slot_list *slots, uint64_t key)
{
	size_t index = keyed_count_below(slots, key);
	return index < slots->count && slots->items[index].key == key ? &slots->items[index] : NULL;
}

expression variable_address(struct debug *debug, uint64_t address)
{
	load_slots(debug);
	const struct symbol_slot *slot = slot_with_key(&debug->data_slots, address);
	return slot ? make_load(debug, make_file_address(debug, slot->address), WORD)
		    : make_file_address(debug, address);
}

static void add_data_symbols(struct debug *debug, Elf *elf, const char *table, const char *strings)
{
	struct cursor in = elf_section(elf, table), text = elf_section(elf, strings);
	struct strings names = strings_from(text.next, text.left);
	for (Elf64_Sym symbol; cursor_copy(&in, &symbol, sizeof(symbol));) {
		const char *name = strings_at(names, symbol.st_name);
		if (name && symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
			vector_push(&debug->data_symbols,
				    (struct data_symbol){ htab_hash_string(name), symbol.st_value, name,
							  ELF64_ST_BIND(symbol.st_info) != STB_LOCAL,
							  symbol.st_size });
	}
}

static void load_data_symbols(struct debug *debug)
{
	if (!needs_building(&debug->built.data_symbols))
		return;
	add_data_symbols(debug, debug->module->elf, ".dynsym", ".dynstr");
	add_data_symbols(debug, debug_symbols(debug)->symbol_file, ".symtab", ".strtab");
	keyed_sort(&debug->data_symbols);
}

// A function's static is NAME.NUMBER to gcc, FUNCTION.NAME to clang, and FUNCTION()::NAME in C++.
static bool stands_for(const char *symbol, const char *name)
{
	scoped_memory char *plain = cplus_demangle(symbol, DMGL_PARAMS | DMGL_ANSI);
	const char *text = plain ?: symbol, *found = strstr(text, name);
	for (; found; found = strstr(found + 1, name)) {
		const char *rest = found + strlen(name);
		bool is_numbered = *rest == '.' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")];
		if ((found == text || strchr(".:", found[-1])) && (!*rest || is_numbered))
			return true;
	}
	return false;
}

bool debug_symbol_variable(struct debug *debug, const char *name, struct debug_value *value_ret,
			   struct error *err)
{
	const struct data_symbol *chosen = NULL;
	struct suggestion near = { .wanted = name };
	load_data_symbols(debug);
	for (int is_loose = 0; is_loose < 2 && !chosen; is_loose++) {
		vector_each(symbol, &debug->data_symbols) {
			if (is_loose ? !stands_for(symbol->name, name) : strcmp(symbol->name, name) != 0)
				continue;
			if (chosen && chosen->address != symbol->address)
				return fail(err,
					    "%s has several symbols for '%s': %s at %#lx and %s at %#lx; "
					    "give the symbol or the address",
					    debug->module->path, name, chosen->name, chosen->address,
					    symbol->name, symbol->address);
			chosen = symbol;
		}
	}
	if (chosen) {
		*value_ret = value_in(
			debug, debug_type_of_size(debug, chosen->size),
			(struct debug_piece){ .kind = PIECE_MEMORY,
					      .expression = variable_address(debug, chosen->address) });
		return true;
	}
	vector_each(symbol, &debug->data_symbols)
		suggestion_offer(&near, symbol->name);
	fail(err, "%s has no global or static variable '%s'%s%s%s%s", debug->module->path, name,
	     debug_symbols(debug) == debug->module && !debug->module->symtab
		     ? " that it exports, and it is stripped"
		     : "",
	     near.best ? "; did you mean '" : "", near.best ?: "", near.best ? "'?" : "");
	err->number = ENOENT;
	return false;
}

expression symbol_address(struct debug *debug, const char *name, bool must_be_global)
{
	load_data_symbols(debug);
	uint64_t hash = htab_hash_string(name), address = 0;
	for (size_t i = keyed_count_below(&debug->data_symbols, hash);
	     i < debug->data_symbols.count && debug->data_symbols.items[i].hash == hash; i++) {
		const struct data_symbol *symbol = &debug->data_symbols.items[i];
		if (strcmp(symbol->name, name) != 0 || (must_be_global && !symbol->is_global))
			continue;
		if (address && address != symbol->address)
			return NULL;
		address = symbol->address;
	}
	if (address)
		return variable_address(debug, address);
	load_slots(debug);
	vector_each(slot, &debug->slots) {
		if (slot->name && strcmp(slot->name, name) == 0)
			return make_load(debug, make_file_address(debug, slot->address), WORD);
	}
	return NULL;
}

static bool skip_bytes(struct cursor *in, const char *bytes, size_t size)
{
	return in->left >= size && memcmp(in->next, bytes, size) == 0 && cursor_skip(in, size);
}

static const char *slot_name(struct debug *debug, const struct symbol_slot *slot)
{
	size_t count = 0;
	const struct symbol *symbols =
		slot->resolver ? module_symbols_at(debug->module, slot->resolver, &count) : NULL;
	const char *name = slot->name;
	for (size_t i = 0; i < count; i++) {
		if (symbols[i].type == STT_GNU_IFUNC && (!name || strlen(symbols[i].name) < strlen(name)))
			name = symbols[i].name;
	}
	return name;
}

// Returns the stub's size.
static uint64_t read_stub(struct debug *debug, struct cursor in)
{
	enum { SHORT_STUB = 8, LONG_STUB = 16 };
	uint64_t address = in.address;
	bool is_guarded = skip_bytes(&in, "\xf3\x0f\x1e\xfa", 4); // endbr64
	if (skip_bytes(&in, "\x41\xbb", 2))                       // mov $INDEX, %r11d
		cursor_skip(&in, 4);
	skip_bytes(&in, "\xf2", 1);          // bnd
	if (!skip_bytes(&in, "\xff\x25", 2)) // jmp *SLOT(%rip)
		return LONG_STUB;
	int32_t distance = (int32_t)cursor_unsigned(&in, 4);
	const struct symbol_slot *slot = slot_with_key(&debug->slots, in.address + (uint64_t)distance);
	bool is_padded = skip_bytes(&in, "\x66\x90", 2) || skip_bytes(&in, "\x90", 1); // nop
	uint64_t size =
		!is_guarded && is_padded && in.address == address + SHORT_STUB ? SHORT_STUB : LONG_STUB;
	const char *name = slot ? slot_name(debug, slot) : NULL;
	if (name)
		vector_push(&debug->stubs, (struct debug_stub){ address, size, name });
	return size;
}

const struct debug_stub *debug_stubs(struct debug *debug, size_t *count_ret)
{
	if (needs_building(&debug->built.stubs)) {
		load_slots(debug);
		vector_each(section, &debug->module->plt_sections) {
			struct cursor in = module_cursor(debug->module, section->address, section->size);
			while (in.left)
				cursor_skip(&in, read_stub(debug, in));
		}
	}
	*count_ret = debug->stubs.count;
	return debug->stubs.items;
}
