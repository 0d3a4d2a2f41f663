// Fragments: the blocks and traces in the code cache. A fragment's tag is the address that it was made from.
#pragma once

#include "dr_defines.h"

// No thread will enter the fragments that were made from this range, and blocks there are shown again when
// they are next reached. A thread that is in one, the caller too, runs on to its end: see
// dr_redirect_execution(). Delete events and the callback run before these return, so hold no lock that they
// need.
DR_API bool dr_flush_region(app_pc start, size_t size);
DR_API bool dr_flush_region_ex(app_pc start, size_t size, void (*flush_completion_callback)(void *user_data),
			       void *user_data);
// The same, but events and the callback come later, so any lock may be held.
DR_API bool dr_unlink_flush_region(app_pc start, size_t size);
DR_API bool dr_delay_flush_region(app_pc start, size_t size, uint flush_id,
				  void (*flush_completion_callback)(int flush_id));
// The trace with this tag, or else the block. False if there is neither.
DR_API bool dr_delete_fragment(void *drcontext, void *tag);

// From a clean call, or an event for a system call: the program goes on with these registers, which must
// include DR_MC_INTEGER and DR_MC_CONTROL. Returns only if it cannot.
DR_API bool dr_redirect_execution(dr_mcontext_t *context);

// These know of the fragments that clients were shown.
DR_API bool dr_fragment_exists_at(void *drcontext, void *tag);
DR_API bool dr_bb_exists_at(void *drcontext, void *tag);
DR_API bool dr_trace_exists_at(void *drcontext, void *tag);
// In bytes; 0 if there is none.
DR_API uint dr_fragment_size(void *drcontext, void *tag);
DR_API app_pc dr_fragment_app_pc(void *tag);
DR_API app_pc dr_app_pc_for_decoding(app_pc pc);
// NULL for an address that is in no fragment.
DR_API app_pc dr_app_pc_from_cache_pc(byte *cache_pc);

// A trace is to begin there once it has been reached 50 times. False with -disable_traces.
DR_API bool dr_mark_trace_head(void *drcontext, void *tag);
DR_API bool dr_trace_head_at(void *drcontext, void *tag);

// The file of -tracedump_binary is a file header, and then for each trace:
//
//	a trace header
//	`num_bbs` times, with -tracedump_origins: a block's tag, its size as an int, and its bytes
//	`num_exits` times: the first STUB_DATA_FIXED_SIZE bytes of a tracedump_stub_data_t
//	`code_size` bytes of code

typedef struct _tracedump_file_header_t {
	int version; // _USES_DR_VERSION_
	bool x64;
	int linkcount_size; // always 0
} tracedump_file_header_t;

typedef struct _tracedump_trace_header_t {
	int frag_id;
	app_pc tag;
	app_pc cache_start_pc;
	int entry_offs;
	int num_exits;
	int code_size;
	uint num_bbs;
	bool x64;
} tracedump_trace_header_t;

// Only `cti_offs` and `target` say anything: stubs are not dumped.
typedef struct _tracedump_stub_data {
	int cti_offs; // of the branch, in the code
	app_pc stub_pc;
	app_pc target;
	bool linked;
	int stub_size;
	union {
		uint count32;
		uint64 count64;
	} count;
	byte stub_code[1];
} tracedump_stub_data_t;

#define BB_ORIGIN_HEADER_SIZE (sizeof(app_pc) + sizeof(int))
#define SEPARATE_STUB_MAX_SIZE 23
#define STUB_DATA_FIXED_SIZE (offsetof(tracedump_stub_data_t, count))
