// drx has counters, buffers for each thread, and odds and ends.
#pragma once

#include "drmgr.h"

// These nest, and include drmgr's and drreg's.
DR_API bool drx_init(void);
DR_API void drx_exit(void);

// Lists

enum { DRX_NOTE_NONE };

DR_API ptr_uint_t drx_reserve_note_range(size_t size);
DR_API bool drx_aflags_are_dead(instr_t *where);
// In instructions.
DR_API size_t drx_instrlist_size(instrlist_t *ilist);
DR_API size_t drx_instrlist_app_size(instrlist_t *ilist);
// Adds a label after the last instruction unless that is a branch or a system call, so that the insertion
// phase can act after it. Says whether it did.
DR_API bool drx_tail_pad_block(void *drcontext, instrlist_t *ilist);
// For the app2app phase: turns gathers and scatters into one plain access for each element.
DR_API bool drx_expand_scatter_gather(void *drcontext, instrlist_t *bb, bool *expanded);

// Counters

enum { DRX_COUNTER_64BIT = 0x01, DRX_COUNTER_LOCK = 0x10 };

// Adds to an int, and changes no register or flag. It needs no slot, so that may be SPILL_SLOT_MAX + 1. False
// for a locked counter that spans two cache lines.
DR_API bool drx_insert_counter_update(void *drcontext, instrlist_t *ilist, instr_t *where,
				      dr_spill_slot_t slot, void *addr, int value, uint flags);

// Buffers. Each thread has its own memory for each, from its init event to its exit event.

typedef struct _drx_buf_t drx_buf_t;
typedef void (*drx_buf_full_cb_t)(void *drcontext, void *buf_base, size_t size);

enum { DRX_BUF_FAST_CIRCULAR_BUFSZ = 1 << 16 };
enum { DRMGR_PRIORITY_THREAD_INIT_DRX_BUF = -7500, DRMGR_PRIORITY_THREAD_EXIT_DRX_BUF = -7500 };

#define DRMGR_PRIORITY_NAME_DRX_BUF_INIT "drx_buf.init"
#define DRMGR_PRIORITY_NAME_DRX_BUF_EXIT "drx_buf.exit"

// A store past the end moves the record that is being written to the start. NULL on a failure.
DR_API drx_buf_t *drx_buf_create_circular_buffer(size_t buf_size);
// Before that, and when the thread ends, `full_cb` gets the finished records.
DR_API drx_buf_t *drx_buf_create_trace_buffer(size_t buffer_size, drx_buf_full_cb_t full_cb);
DR_API bool drx_buf_free(drx_buf_t *buf);

// To write a record: load the pointer, store the fields, and update it. None changes a flag or `scratch`.
DR_API void drx_buf_insert_load_buf_ptr(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
					reg_id_t buf_ptr);
// A register or an integer, of 1, 2, 4 or 8 bytes.
DR_API bool drx_buf_insert_buf_store(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
				     reg_id_t buf_ptr, reg_id_t scratch, opnd_t opnd, opnd_size_t opsz,
				     short offset);
DR_API void drx_buf_insert_update_buf_ptr(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
					  reg_id_t buf_ptr, reg_id_t scratch, ushort stride);
// Copies from the address in `src`, which must be readable, to the pointer in `dst`, and updates that.
DR_API void drx_buf_insert_buf_memcpy(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
				      reg_id_t dst, reg_id_t src, ushort len);

DR_API void *drx_buf_get_buffer_ptr(void *drcontext, drx_buf_t *buf);
DR_API void drx_buf_set_buffer_ptr(void *drcontext, drx_buf_t *buf, void *new_ptr);
DR_API void *drx_buf_get_buffer_base(void *drcontext, drx_buf_t *buf);
DR_API size_t drx_buf_get_buffer_size(void *drcontext, drx_buf_t *buf);

// Files that did not exist before. `result` gets the path, and may be NULL.

// Among `extra_flags`: only finds a name. The file is then INVALID_FILE.
#define DRX_FILE_SKIP_OPEN 0x8000

// DIR/PREFIX.NNNN.SUFFIX
DR_API file_t drx_open_unique_file(const char *dir, const char *prefix, const char *suffix, uint extra_flags,
				   char *result, size_t result_len);
// DIR/PREFIX.PROGRAM.ID.NNNN.SUFFIX
DR_API file_t drx_open_unique_appid_file(const char *dir, ptr_int_t id, const char *prefix,
					 const char *suffix, uint extra_flags, char *result,
					 size_t result_len);
DR_API bool drx_open_unique_appid_dir(const char *dir, ptr_int_t id, const char *prefix, const char *suffix,
				      char *result, size_t result_len);

// Runs when the program is about to kill another process with SIGKILL, so that the tool there can be told to
// end by itself. If any callback returns true, the signal is not sent. It needs the code cache.
DR_API bool drx_register_soft_kills(bool (*event_cb)(process_id_t pid, int exit_code));
