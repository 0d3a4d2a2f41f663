// drsyms reads a file's symbols and lines, from the file or its separate debug file. Offsets count from the
// module's start. A file stays open from its first use until drsym_free_resources() or the last drsym_exit().
#pragma once

#include "dr_api.h"

typedef enum {
	DRSYM_SUCCESS,
	DRSYM_ERROR,
	DRSYM_ERROR_INVALID_PARAMETER,
	DRSYM_ERROR_INVALID_SIZE,
	DRSYM_ERROR_LOAD_FAILED,
	DRSYM_ERROR_SYMBOL_NOT_FOUND,
	DRSYM_ERROR_LINE_NOT_AVAILABLE, // all but the file and line has been filled in
	DRSYM_ERROR_NOT_IMPLEMENTED,
	DRSYM_ERROR_FEATURE_NOT_AVAILABLE,
	DRSYM_ERROR_NOMEM,
	DRSYM_ERROR_RECURSIVE, // an enumeration's callback tried to free what it runs over
} drsym_error_t;

typedef enum {
	DRSYM_LEAVE_MANGLED = 0,
	DRSYM_DEMANGLE = 1,      // without parameters, and with <> for a template's arguments
	DRSYM_DEMANGLE_FULL = 2, // with both
	// These two are about Windows' files.
	DRSYM_DEMANGLE_PDB_TEMPLATES = 4,
	DRSYM_FULL_SEARCH = 8,
	DRSYM_DEFAULT_FLAGS = DRSYM_DEMANGLE,
} drsym_flags_t;

typedef enum {
	DRSYM_SYMBOLS = 1 << 0, // more than its exports
	DRSYM_LINE_NUMS = 1 << 1,
	DRSYM_ELF_SYMTAB = 1 << 8,
	DRSYM_DWARF_LINE = 1 << 9,
	// Never set.
	DRSYM_PDB = 1 << 10,
	DRSYM_PECOFF_SYMTAB = 1 << 11,
	DRSYM_MACHO_SYMTAB = 1 << 12,
} drsym_debug_kind_t;

// The caller sets `struct_size`, `name`, `name_size`, `file` and `file_size`. A buffer may be NULL. Texts are
// cut to fit, and the available sizes are their whole lengths.
typedef struct _drsym_info_t {
	size_t struct_size;
	size_t name_size, file_size, file_available_size;
	char *file;
	uint64 line;
	size_t line_offs;            // from the line's first instruction
	size_t start_offs, end_offs; // of the symbol
	drsym_debug_kind_t debug_kind;
	uint type_id; // 0
	size_t name_available_size;
	char *name;
	uint flags; // those that applied to the name
} drsym_info_t;

typedef struct _drsym_line_info_t {
	const char *cu_name, *file;
	uint64 line;
	size_t line_addr;
} drsym_line_info_t;

// These nest. `shmid` must be 0.
DR_API drsym_error_t drsym_init(int shmid);
DR_API drsym_error_t drsym_exit(void);
DR_API drsym_error_t drsym_free_resources(const char *modpath);

DR_API drsym_error_t drsym_lookup_address(const char *modpath, size_t modoffs, drsym_info_t *info,
					  uint flags);
// A function or variable, by any of its three spellings, with or without `MODULE!` in front.
DR_API drsym_error_t drsym_lookup_symbol(const char *modpath, const char *symbol, size_t *modoffs,
					 uint flags);
DR_API drsym_error_t drsym_get_module_debug_kind(const char *modpath, drsym_debug_kind_t *kind);
DR_API drsym_error_t drsym_module_has_symbols(const char *modpath);
// Returns the size that the name needs with its NUL; or 0 if it is not mangled, and is copied as it is.
DR_API size_t drsym_demangle_symbol(char *dst, size_t dst_sz, const char *mangled, uint flags);

// Each goes on until the callback returns false. Symbols come in the order of their addresses.
typedef bool (*drsym_enumerate_cb)(const char *name, size_t modoffs, void *data);
typedef bool (*drsym_enumerate_ex_cb)(drsym_info_t *info, drsym_error_t status, void *data);
typedef bool (*drsym_enumerate_lines_cb)(drsym_line_info_t *info, void *data);
DR_API drsym_error_t drsym_enumerate_symbols(const char *modpath, drsym_enumerate_cb callback, void *data,
					     uint flags);
// It gives no lines, so `status` is DRSYM_ERROR_LINE_NOT_AVAILABLE.
DR_API drsym_error_t drsym_enumerate_symbols_ex(const char *modpath, drsym_enumerate_ex_cb callback,
						size_t info_size, void *data, uint flags);
DR_API drsym_error_t drsym_enumerate_lines(const char *modpath, drsym_enumerate_lines_cb callback,
					   void *data);
