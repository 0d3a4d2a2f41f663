// One file's functions and variables.
#pragma once

#include "hashtable.h"
#include "symbols/debug/debug.h"

struct named_range {
	uint64_t address, size;
	const char *name;
	uint64_t reach; // the highest end of this one and all before it
	int merit;      // among those at one address, or of one name
};

struct symbol_table {
	struct module *module;
	struct debug *debug;
	uint64_t base;
	bool has_symtab;
	VECTOR(struct named_range) symbols; // by address, and then by rising merit
	hashtable_t by_name;
	bool indexes_mangled, indexes_demangled;
	unsigned enumerations; // under way
};

// NULL if the file cannot be read.
struct symbol_table *symbol_table_open(const char *path);
void symbol_table_close(void *table);
// Both give NULL if there is none.
const struct named_range *symbol_table_at(const struct symbol_table *table, uint64_t address);
const struct named_range *symbol_table_find(struct symbol_table *table, const char *name);
// As drsym_flags_t say, to be freed; NULL if it stays as it is.
char *symbol_spelling(const char *name, uint flags);
