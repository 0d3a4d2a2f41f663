// Probes: a callback before any instruction of the program.
#pragma once

#include "dr_defines.h"

typedef enum {
	DR_PROBE_STATUS_ERROR = 1, // its callback faulted, or the program could not be patched
	DR_PROBE_STATUS_INVALID_ID = 2,
	// The site or the callback is wrong.
	DR_PROBE_STATUS_INVALID_VADDR = 3,
	DR_PROBE_STATUS_INVALID_LIB = 4,
	DR_PROBE_STATUS_INVALID_LIB_OFFS = 5,
	DR_PROBE_STATUS_INVALID_FUNC = 6,
	// Pending: it goes in once it can.
	DR_PROBE_STATUS_VADDR_NOT_EXEC = 7,
	DR_PROBE_STATUS_LIB_NOT_SEEN = 8,
	DR_PROBE_STATUS_WAITING_FOR_EXEC = 9, // under the code cache, until the site first runs
	DR_PROBE_STATUS_LIB_UNLOADED = 10,
	DR_PROBE_STATUS_INJECTED = 11,
	DR_PROBE_STATUS_UNSUPPORTED = 12, // an unknown kind of location, or a site that cannot be made safe
} dr_probe_status_t;

typedef enum {
	DR_PROBE_ADDR_VIRTUAL,
	DR_PROBE_ADDR_LIB_OFFS,
	DR_PROBE_ADDR_EXP_FUNC,
	// Stylet's own, for sites. `exp_func.func` is a glob over all symbols, mangled or not, and every
	// function that matches is probed. A NULL library is the program.
	STYLET_PROBE_ADDR_SYMBOL = 0x100,
} dr_probe_addr_t;

// A library is named by its path, its file's name or its soname. A callback's is loaded if need be.
typedef struct {
	char *library;
	app_rva_t offset; // from its lowest address
} dr_probe_lib_offs_t;

typedef struct {
	char *library;
	char *func;
} dr_probe_exp_func_t;

typedef struct {
	dr_probe_addr_t type;
	union {
		app_pc vaddr;
		dr_probe_lib_offs_t lib_offs;
		dr_probe_exp_func_t exp_func;
	};
} dr_probe_location_t;

// What a callback asks for. Any other value means NORMAL, so a callback may also return nothing.
typedef enum {
	DR_PROBE_RETURN_NORMAL = 0,
	DR_PROBE_RETURN_KILL_THREAD = 0x5d3a0100,
	DR_PROBE_RETURN_KILL_PROCESS = 0x5d3a0200,        // exit events run, and the status is 1
	DR_PROBE_RETURN_RAISE_EXCEPTION = 0x5d3a0400,     // SIGSEGV at the site
	DR_PROBE_RETURN_CHANGE_CONTROL_FLOW = 0x5d3a0800, // go on at the context's pc
	DR_PROBE_RETURN_LOG_EVENT = 0x5d3a1000,           // may be combined with one of the others by `|`
} dr_probe_return_t;

#ifdef __cplusplus
extern "C++" inline dr_probe_return_t operator|(dr_probe_return_t a, dr_probe_return_t b)
{
	return static_cast<dr_probe_return_t>(static_cast<int>(a) | static_cast<int>(b));
}
#endif

typedef struct {
	char *name; // for the event log; may be NULL
	dr_probe_location_t insert_loc;
	// A `dr_probe_return_t callback(dr_mcontext_t *)`. Its changes to the context take effect.
	dr_probe_location_t callback_func;
	// Results. The id is 0 for a probe that was refused.
	unsigned int id;
	dr_probe_status_t status;
} dr_probe_desc_t;

// Replaces all probes by these, from any thread at any time. All strings are copied. Once it returns, no call
// of an earlier probe begins.
DR_API void dr_register_probes(dr_probe_desc_t *probes, unsigned int num_probes);
// Returns 0, with DR_PROBE_STATUS_INVALID_ID, unless the id is from the latest list.
DR_API int dr_get_probe_status(unsigned int id, dr_probe_status_t *status);
