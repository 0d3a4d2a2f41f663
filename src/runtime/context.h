// What the script runtime works with. The runtime is freestanding and is built twice: into the agent, where
// generated code calls it, and into the controller, where the evaluator does.
#pragma once

#include "protocol/script_context.h"

enum host_fact {
	HOST_PPID,
	HOST_UID,
	HOST_EUID,
	HOST_GID,
	HOST_EGID,
	HOST_CPU,
	HOST_ARGUMENTS_START,
	HOST_ARGUMENTS_END,
	HOST_INPUT, // the latest byte of Stylet's standard input; only in the controller
};

// What a handler can have the controller do: system() and switch_file().
enum script_order { ORDER_COMMAND, ORDER_NEXT_FILE };

// Each side provides these.

// Copies the probed program's memory; false if any of it cannot be read.
bool host_read(struct script_context *context, void *to, uint64_t from, size_t size);
// Copies at most `size` bytes, stopping after a NUL. Returns the length without it, or -1 on a bad address.
int64_t host_read_string(struct script_context *context, char *to, uint64_t from, size_t size);
// -1 if the program has forbidden the system call that would tell.
int64_t host_fact(struct script_context *context, enum host_fact fact);
void host_execname(struct script_context *context, char name[16]);
// Nanoseconds since the epoch.
int64_t host_clock(struct script_context *context);
// One round of a wait: spins in early rounds, then sleeps. False when waiting is pointless, because the
// controller has gone or the run has ended. The caller bounds the wait with host_clock().
bool host_pause(struct script_context *context, unsigned round);
// Asks the controller to empty the output queue.
void host_ring_output(struct script_context *context);
// The run's state has just left RUN_ACTIVE, and this handler is over.
void host_stop(struct script_context *context);
