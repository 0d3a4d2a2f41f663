// The service that `stylet record` runs for itself: one file for all processes, whose sessions the controller
// opens.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "protocol/trace_queue.h"
#include "trace/file/trace.h"

// The strings last as long as the recording. Functions are the same if their modules and addresses are.
struct recorded_function {
	const char *name, *module;
	uint64_t address; // in the module's file
	bool has_exits;   // if not, its returns could not be probed
};

struct recording_options {
	const char *path;
	struct trace_queue *queue; // in shared memory, with its buffers
	struct queue_shape shape;
	bool ticks_are_cycles;
	bool entries_only;
	uint32_t most_depth;       // or 0
	int64_t least_duration_ns; // or 0
	uint64_t flight_bytes;     // keep only about so much of the end; or 0
	const char *instance;      // also serve library clients under this instance id; or NULL
	// Called on the service's thread when a number first appears. False if it is no function's.
	bool (*describe)(void *user, uint32_t number, struct recorded_function *function_ret);
	// Called on the service's thread, once, when the file can no longer be written. Buffers are still
	// taken, and their calls counted as lost.
	void (*failed)(void *user, const struct error *err);
	void *user;
};

struct recording_progress {
	uint64_t calls, lost, file_bytes;
	uint32_t threads, processes;
};

struct recording;

// Creates the file and starts the service's thread, with all signals blocked. The calls below are for any
// thread.
struct recording *recording_start(const struct recording_options *options, struct error *err);
// `number` is what the process's threads own buffers by. `arguments` are NUL-terminated, one after another.
void recording_open_session(struct recording *recording, uint32_t number, pid_t pid, const char *program,
			    const char *arguments, size_t arguments_size);
// The process has ended, or is no longer probed: commits what its buffers hold, and frees them.
// It waits for the service's thread, as dumping and finishing do, so hold no lock that the callbacks take.
// While the process lives on, the buffers that it was writing to are kept from others.
void recording_close_session(struct recording *recording, uint32_t number);
// The same, and the file says how the process ended. `status` is the exit code or the signal.
void recording_end_session(struct recording *recording, uint32_t number, enum trace_process_end end,
			   int status);
// Something other than a dropped call was missed; the file keeps the reason and the count.
void recording_note_loss(struct recording *recording, const char *reason, uint64_t count);
// In flight-recorder mode, writes what is kept now to the path, replacing an earlier write atomically.
bool recording_dump(struct recording *recording, struct error *err);
struct recording_progress recording_progress(struct recording *recording);
// Commits what is outstanding, completes the file and frees the recording. False if the file is incomplete.
bool recording_finish(struct recording *recording, struct recording_progress *totals_ret, struct error *err);
