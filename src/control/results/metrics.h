// Keeps a file of a running script's metrics, and serves them. The script's thread only takes snapshots, so a
// slow disk or client holds up neither its timers nor its output.
#pragma once

#include "base/notice.h"
#include "script/host/host.h"

struct metrics_settings {
	const char *path;    // or NULL
	const char *address; // HOST:PORT, or NULL
	int64_t interval_ns; // between writings of the file
};

struct metrics;

// Checks all that it can, and starts no thread. `bell` wakes the script's thread.
struct metrics *metrics_create(const struct metrics_settings *settings, uint32_t *bell, notice_sink *warn,
			       struct error *err);
bool metrics_start(struct metrics *metrics, struct script_host *host, struct error *err);

// For the script's thread, each time that it wakes. Returns when it must wake again, or INT64_MAX.
int64_t metrics_serve(struct metrics *metrics);
// For the same, once it has done with the host: writes the file for the last time. Serving goes on.
bool metrics_finish(struct metrics *metrics, struct error *err);
// Takes NULL too.
void metrics_destroy(struct metrics *metrics);
