// The program's executable and libraries.
#pragma once

#include "dr_defines.h"

typedef struct _module_handle_t *module_handle_t;

typedef struct _module_names_t {
	const char *module_name; // its DT_SONAME, or NULL
	const char *file_name;
	uint64 inode;
} module_names_t;

typedef struct _module_segment_data_t {
	app_pc start, end; // whole pages
	uint prot;         // DR_MEMPROT_*
	uint64 offset;     // of `start` in the file
} module_segment_data_t;

struct _module_data_t {
	union {
		app_pc start;
		module_handle_t handle;
	};
	app_pc end;
	app_pc entry_point;
	uint flags;
	module_names_t names;
	char *full_path;
	bool contiguous; // no gap lies between its segments
	uint num_segments;
	module_segment_data_t *segments;
	uint timestamp; // 0: ELF has none
	app_pc preferred_base;
};

// These give a copy for dr_free_module_data(), or NULL.
DR_API module_data_t *dr_lookup_module(byte *pc);
DR_API module_data_t *dr_lookup_module_by_name(const char *name);
DR_API module_data_t *dr_get_main_module(void);
DR_API module_data_t *dr_copy_module_data(const module_data_t *data);
DR_API void dr_free_module_data(module_data_t *data);

DR_API const char *dr_module_preferred_name(const module_data_t *data);
DR_API bool dr_module_contains_addr(const module_data_t *data, app_pc addr);

// Over the modules that were loaded at its start. Each is to be freed.
typedef void *dr_module_iterator_t;
DR_API dr_module_iterator_t *dr_module_iterator_start(void);
DR_API bool dr_module_iterator_hasnext(dr_module_iterator_t *mi);
DR_API module_data_t *dr_module_iterator_next(dr_module_iterator_t *mi);
DR_API void dr_module_iterator_stop(dr_module_iterator_t *mi);

// An exported function or variable, or NULL. An IFUNC gives an address at which to wrap or probe the function
// that it chooses: that function, or its resolver while the module has yet to be relocated.
DR_API generic_func_t dr_get_proc_address(module_handle_t lib, const char *name);

typedef struct _dr_export_info_t {
	generic_func_t address;
	bool is_indirect_code; // an IFUNC, and the address is its resolver's
} dr_export_info_t;

DR_API bool dr_get_proc_address_ex(module_handle_t lib, const char *name, dr_export_info_t *info,
				   size_t info_len);

// What the next two iterators give lasts until their next step. They start as NULL for an unknown module.

typedef struct _dr_symbol_export_iterator_t dr_symbol_export_iterator_t;

typedef struct _dr_symbol_export_t {
	const char *name;
	app_pc addr;
	const char *forward; // NULL
	ptr_uint_t ordinal;  // 0
	bool is_indirect_code;
	bool is_code;
} dr_symbol_export_t;

DR_API dr_symbol_export_iterator_t *dr_symbol_export_iterator_start(module_handle_t handle);
DR_API bool dr_symbol_export_iterator_hasnext(dr_symbol_export_iterator_t *iter);
DR_API dr_symbol_export_t *dr_symbol_export_iterator_next(dr_symbol_export_iterator_t *iter);
DR_API void dr_symbol_export_iterator_stop(dr_symbol_export_iterator_t *iter);

typedef struct _dr_symbol_import_iterator_t dr_symbol_import_iterator_t;
typedef struct _dr_module_import_desc_t dr_module_import_desc_t;

typedef struct _dr_symbol_import_t {
	const char *name;
	const char *modname; // NULL: ELF does not say where an import comes from
	bool delay_load, by_ordinal;
	ptr_uint_t ordinal;
} dr_symbol_import_t;

// `from_module` must be NULL.
DR_API dr_symbol_import_iterator_t *dr_symbol_import_iterator_start(module_handle_t handle,
								    dr_module_import_desc_t *from_module);
DR_API bool dr_symbol_import_iterator_hasnext(dr_symbol_import_iterator_t *iter);
DR_API dr_symbol_import_t *dr_symbol_import_iterator_next(dr_symbol_import_iterator_t *iter);
DR_API void dr_symbol_import_iterator_stop(dr_symbol_import_iterator_t *iter);

// A module that is not to be instrumented has no block or trace events. Say so in its load event, or flush.
DR_API bool dr_module_set_should_instrument(module_handle_t handle, bool should_instrument);
DR_API bool dr_module_should_instrument(module_handle_t handle);
