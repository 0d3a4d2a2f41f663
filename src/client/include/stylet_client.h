// What Stylet offers its clients beyond DynamoRIO's interface.
#pragma once

#include "dr_probe.h"
// Clients write to the trace service with these functions, and need link nothing more.
#include "stylet_trace.h"

// As DR_PROBE_RETURN_RAISE_EXCEPTION, with a signal of the callback's choice.
#define STYLET_PROBE_RETURN_SIGNAL(signal) \
	((dr_probe_return_t)((int)DR_PROBE_RETURN_RAISE_EXCEPTION | (signal)))
// From `on_entry`: this call's return is not wanted.
#define STYLET_PROBE_RETURN_IGNORE_CALL ((dr_probe_return_t)0x5d3a2000)

#define STYLET_MOST_POUCH_BYTES 4096

typedef struct {
	const char *name;
	dr_probe_location_t function; // its first instruction
	// Each call has a pouch of its own, aligned to 8 bytes and not zeroed.
	size_t pouch_size;
	// Or NULL.
	dr_probe_return_t (*on_entry)(dr_mcontext_t *context, void *pouch);
	// The context's pc is the return address, and its xax the result.
	dr_probe_return_t (*on_return)(dr_mcontext_t *context, void *pouch);
	// Or NULL. In place of `on_return`, some time after an exception or longjmp has ended the call.
	void (*on_abandon)(void *pouch);
	// Results, as for dr_register_probes().
	unsigned int id;
	dr_probe_status_t status;
} stylet_return_probe_t;

// As dr_register_probes(), for a second list. Only calls that begin from now on are seen to return.
DR_API void stylet_register_return_probes(stylet_return_probe_t *probes, unsigned int count);

// Why a probe's status is an error, in words; or NULL. Id 0 stands for the last probe that was refused. The
// text lasts until the next registration.
DR_API const char *stylet_probe_problem(unsigned int id);

// A loaded module's function, exported or not, by its exact symbol or else as the only match of a glob; or
// NULL. A NULL module is the program.
DR_API app_pc stylet_find_function(const char *module, const char *name);
// Visits each function that the glob matches, until `visit` returns false. Returns how many match. `visit`
// may be NULL.
DR_API size_t stylet_find_functions(const char *module, const char *glob,
				    bool (*visit)(const char *name, app_pc address, void *user), void *user);
