// The controller's side of a running script: its own handlers, the output queue, and the threads' shards.
// One thread at a time may use a host. Nothing in shared memory is trusted.
#pragma once

#include <stdio.h>

#include "runtime/context.h"
#include "script/compiled/script.h"

struct script_host;

// Fills in globals_bytes, output_bytes and shard_bytes, each a multiple of the page size.
void script_host_measure(const struct script *script, struct shared_layout *layout);

// The shared memory is zero, apart from the clock, and outlives the host, as the other arguments do.
struct script_host *script_host_create(const struct script *script, struct shared_header *shared,
				       const struct shared_layout *layout, bool clock_is_counter,
				       FILE *output);
void script_host_destroy(struct script_host *host);

// For whoever places modules; see frame_names.h. NULL unless the script takes backtraces.
struct frame_names *script_host_frame_names(const struct script_host *host);

// Called, with all earlier output flushed, for each system() and switch_file(). A probed process can forge
// both.
typedef void order_taker(void *user, enum script_order order, const char *text);
void script_host_take_orders(struct script_host *host, order_taker *taker, void *user);

// What input_byte() gives from now on.
void script_host_set_input(struct script_host *host, unsigned char byte);

enum handler_outcome { HANDLER_DONE, HANDLER_EXITED, HANDLER_FAILED, HANDLER_SKIPPED };

// Runs one of the controller's handlers, atomically over the globals that it uses, after printing what was
// queued before it. If it fails, `err` has the message and its place. Calling exit() or failing moves the
// run's state on, as in a probed process.
enum handler_outcome script_host_run(struct script_host *host, uint32_t handler, struct error *err);

// Prints what is queued, and flushes. Fails if the output cannot be written.
bool script_host_drain(struct script_host *host, struct error *err);
// Grows whenever something queued is printed.
uint64_t script_host_queue_position(const struct script_host *host);

// Closes every gate, waits a bounded time for handlers under way, and takes the final counts. From then on
// handlers run without locks, so that a process that died holding one costs nothing.
void script_host_freeze(struct script_host *host);

// A process has gone: clears its shards' `busy`, releases what it held, and frees the shards for others.
// Unlike the rest, this may be called from any thread at any time.
void script_host_release(struct script_host *host, uint32_t process_number);

// The error that a probed process recorded, with its place, in the form of script_host_run()'s.
void script_host_failure(struct script_host *host, struct error *err);
