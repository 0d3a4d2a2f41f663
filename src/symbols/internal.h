// What the files of this folder share. A table that turns out to be damaged is read as far as it makes sense.
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/cursor.h"
#include "base/sorted.h"
#include "symbols/frame_rules.h"
#include "symbols/module.h"

struct strings {
	const char *text;
	uint64_t size; // up to and with the last NUL
};

// Entries of the dynamic section; 0 where absent.
struct dynamic_tags {
	uint64_t standard[DT_NUM];
	uint64_t gnu_hash, symbol_versions, version_definitions;
};

enum { VERSION_INDEX = 0x7fff, VERSION_HIDDEN = 0x8000 };

// A symbol in an executable section.
struct symbol {
	uint64_t address;
	const char *name;
	uint32_t size;
	uint16_t version; // as in .gnu.version, or 0
	uint8_t type;     // STT_*
	bool is_global;
};

// An FDE.
struct frame {
	uint64_t address;
	uint32_t size;
	uint32_t offset; // in .eh_frame
	bool starts_as_entry;
	bool is_signal_frame;
	bool is_cold_part; // judged without symbols
};

struct lsda {
	uint64_t address, function;
};

// Holds up to the next one.
struct frame_row {
	uint64_t start;
	enum frame_kind kind;
	int64_t offset;
};

struct spelling_entry {
	uint64_t hash, symbol;
};

struct module {
	char *path;
	Elf *elf;
	const uint8_t *file;
	size_t file_size;
	char *file_copy; // a twin's own, or NULL
	struct module_facts facts;
	VECTOR(struct code_segment) segments, code; // all that are loaded; the executable ones
	VECTOR(struct address_range) code_sections, plt_sections, data_sections;
	bool has_sections, has_dwarf;
	Elf *symbol_file; // holds `symtab`: `elf`, or a separate debug file
	Elf_Scn *symtab;
	bool borrows_elf;
	struct address_range eh_frame;
	uint64_t eh_frame_header, go_table;
	struct dynamic_tags dynamic;
	struct strings dynamic_strings;
	VECTOR(const char *) needed;
	const char *run_path;

	struct {
		bool symbols, frames, personality, functions, labels, landing_pads, data_pointers,
			text_relocations;
	} built;
	VECTOR(struct symbol) symbols; // sorted
	VECTOR(struct frame) frames;   // sorted
	VECTOR(struct lsda) lsdas;
	bool has_personality;
	const struct frame *last_frame; // that an offset was asked of
	VECTOR(struct frame_row) last_rows;
	VECTOR(struct function) functions;
	VECTOR(struct label) labels;
	address_list landing_pads, data_pointers, text_relocations;
	VECTOR(struct spelling_entry) spelling_index;
	unsigned exact_lookups;
	bool indexes_demangled;
	unsigned plain_lookups;
	VECTOR(char *) owned_names;
	const char **best_names; // for each function, once asked for
};

// True the first time only.
static inline bool needs_building(bool *built)
{
	bool needed = !*built;
	*built = true;
	return needed;
}

static inline bool range_holds(uint64_t start, uint64_t size, uint64_t address)
{
	return address - start < size;
}

static inline const char *strings_at(struct strings strings, uint64_t offset)
{
	return offset < strings.size ? strings.text + offset : NULL;
}

static inline bool symbol_is_function(const struct symbol *symbol)
{
	return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

// module.c

// The same file with the symbol table of another, or NULL if that has none. Both must outlive it.
struct module *module_with_symbols(const struct module *module, Elf *symbol_file);
// Reads to the end of the segment, or of `size` if that comes first.
struct cursor module_cursor(const struct module *module, uint64_t address, uint64_t size);
const struct address_range *module_code_section_at(const struct module *module, uint64_t address);
struct strings strings_from(const void *bytes, uint64_t size);

// symbol_table.c

void module_load_symbols(struct module *module);
uint64_t module_dynamic_symbol_count(const struct module *module);
bool module_dynamic_symbol(const struct module *module, uint64_t index, Elf64_Sym *symbol_ret);
// Whether a dynamic symbol is of a version that only older programs get.
bool module_symbol_is_old(const struct module *module, uint64_t index);
const char *symbol_version(const struct module *module, const struct symbol *symbol);
// The symbols at exactly this address.
const struct symbol *module_symbols_at(struct module *module, uint64_t address, size_t *count_ret);

// unwind.c

void module_load_frames(struct module *module);

void module_each_frame_program(struct module *module, void (*visit)(void *user, const struct frame_program *),
			       void *user);
// Reads a DW_EH_PE_* value. An indirect one is not followed.
uint64_t cursor_encoded(struct cursor *cursor, unsigned encoding);

// go.c

// Appends the functions of the runtime's own table to the symbols.
void go_add_symbols(struct module *module);
// Visits each run of a function's code in which the return address lies `depth` above the stack pointer.
void go_each_stack_depth(const struct module *module,
			 void (*visit)(void *user, struct address_range code, int64_t depth), void *user);
enum frame_kind go_frame_offset(const struct module *module, uint64_t address, int64_t *offset_ret);
