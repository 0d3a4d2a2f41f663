// The process and its address space.
#pragma once

#include "dr_defines.h"

// The base name of the program's file.
DR_API const char *dr_get_application_name(void);
DR_API process_id_t dr_get_process_id(void);
DR_API process_id_t dr_get_process_id_from_drcontext(void *drcontext);
DR_API process_id_t dr_get_parent_id(void);
DR_API bool dr_attached_midrun(void);

typedef enum { DR_APP_ARG_CSTR_COMPAT, DR_APP_ARG_UTF_16 } dr_app_arg_encoding_t;

typedef struct _dr_app_arg_t {
	void *start;
	size_t size; // with the final NUL
	dr_app_arg_encoding_t encoding;
} dr_app_arg_t;

typedef enum {
	DR_ERROR_INVALID_PARAMETER = 1,
	DR_ERROR_INSUFFICIENT_SPACE,
	DR_ERROR_UNKNOWN_ENCODING,
	DR_ERROR_NOT_IMPLEMENTED,
} dr_error_code_t;

// The program's arguments, which are not known after an attach. On a failure these give -1 or NULL, and
// dr_get_error_code() says why.
DR_API int dr_num_app_args(void);
DR_API int dr_get_app_args(dr_app_arg_t *args_array, int args_count);
DR_API const char *dr_app_arg_as_cstring(dr_app_arg_t *app_arg, char *buf, int buf_size);
DR_API dr_error_code_t dr_get_error_code(void *drcontext);

// Further libraries for the client, which the program does not see. The bounds may be NULL.
typedef void *dr_auxlib_handle_t;
typedef void (*dr_auxlib_routine_ptr_t)(void);
DR_API dr_auxlib_handle_t dr_load_aux_library(const char *name, byte **lib_start, byte **lib_end);
DR_API dr_auxlib_routine_ptr_t dr_lookup_aux_library_routine(dr_auxlib_handle_t lib, const char *name);
DR_API bool dr_unload_aux_library(dr_auxlib_handle_t lib);

#define DR_MEMPROT_NONE 0x00
#define DR_MEMPROT_READ 0x01
#define DR_MEMPROT_WRITE 0x02
#define DR_MEMPROT_EXEC 0x04
#define DR_MEMPROT_VDSO 0x20 // only in answers
// Never set.
#define DR_MEMPROT_GUARD 0x08
#define DR_MEMPROT_PRETEND_WRITE 0x10

typedef enum {
	DR_MEMTYPE_FREE,
	DR_MEMTYPE_IMAGE, // part of a module
	DR_MEMTYPE_DATA,
	DR_MEMTYPE_RESERVED,
	DR_MEMTYPE_ERROR,
} dr_mem_type_t;

typedef struct _dr_mem_info_t {
	byte *base_pc;
	size_t size;
	uint prot;
	dr_mem_type_t type;
} dr_mem_info_t;

DR_API size_t dr_page_size(void);
#ifdef DR_PAGE_SIZE_COMPATIBILITY
#undef PAGE_SIZE
#define PAGE_SIZE dr_page_size()
#define PAGE_START(address) ((ptr_uint_t)(address) & ~(dr_page_size() - 1))
#endif

// The mapping that holds `pc`; false if there is none. The results may be NULL.
DR_API bool dr_query_memory(const byte *pc, byte **base_pc, size_t *size, uint *prot);
// Describes a gap too, as DR_MEMTYPE_FREE.
DR_API bool dr_query_memory_ex(const byte *pc, dr_mem_info_t *info);
// Acts on all pages that the range touches.
DR_API bool dr_memory_protect(void *base, size_t size, uint new_prot);
DR_API bool dr_memory_is_readable(const byte *pc, size_t size);
// The runtime's library or its heap.
DR_API bool dr_memory_is_dr_internal(const byte *pc);
DR_API bool dr_memory_is_in_client(const byte *pc);

// These survive a bad address, and say whether all was copied. The counts may be NULL.
DR_API bool dr_safe_read(const void *base, size_t size, void *out_buf, size_t *bytes_read);
DR_API bool dr_safe_write(void *base, size_t size, const void *in_buf, size_t *bytes_written);

// Runs the first block; a fault in it, at any depth, goes on in the second. The first must be left by its
// end, and local variables that it changes must be volatile.
#define DR_TRY_EXCEPT(drcontext, try_statement, except_statement) \
	do {                                                      \
		void *try_cxt;                                    \
		dr_try_setup(drcontext, &try_cxt);                \
		if (dr_try_start(try_cxt) == 0) {                 \
			try_statement;                            \
			dr_try_stop(drcontext, try_cxt);          \
		} else {                                          \
			dr_try_stop(drcontext, try_cxt);          \
			except_statement;                         \
		}                                                 \
	} while (0)

DR_API void dr_try_setup(void *drcontext, void **try_cxt);
DR_API __attribute__((returns_twice)) int dr_try_start(void *buf);
DR_API void dr_try_stop(void *drcontext, void *try_cxt);
