// The dr_app_ routines act on the host that is linked into the program, or on a private one that it has
// booted.
#pragma once

#include "base/error.h"
#include "dr_api.h"

enum app_step { APP_SET_UP = 1, APP_START = 2, APP_STOP = 4, APP_CLEAN_UP = 8, APP_FOR_GOOD = 16 };

struct app_request {
	enum app_step steps; // in that order
	const char *settings_text;
	dr_stats_t *stats; // or NULL
	// These are set on the way.
	bool is_running;
	struct error err;
};

struct app_calls {
	// Ends under the engine if that is running. The calling thread's %fs is the program's.
	bool (*carry_out)(struct app_request *request);
	bool (*is_set_up)(void);
	// The routines, for app_is_routine().
	uint64_t *routines;
};

enum { APP_ROUTINES = 9 };

extern const struct app_calls app_calls;

// See `is_app_call` in client/host/upcalls.h.
bool app_is_routine(uint64_t address);
