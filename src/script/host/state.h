// What the parts of the script's host share.
#pragma once

#include "base/futex.h"
#include "runtime/sink.h"
#include "script/host/evaluate.h"
#include "script/host/frame_names.h"
#include "script/host/host.h"

struct script_host {
	struct script_context context;
	const struct script *script;
	struct evaluator evaluator;
	runtime_function *runtime[RUNTIME_CALL_COUNT];
	bool clock_is_counter, frozen;
	int64_t deadline; // by monotonic_ns(), of the wait under way

	FILE *output;
	bool output_is_terminal;
	int output_errno; // of the first write that failed
	struct sink sink; // leads to `output`
	char sink_buffer[4096];
	uint64_t queue_read;     // the trusted copy
	VECTOR(uint64_t) record; // a private copy of the one being printed

	struct frame_names *frame_names; // NULL unless the script takes backtraces

	order_taker *take_order; // or NULL
	void *order_user;
	unsigned char input;

	bool *function_uses_shards; // itself or through calls
	uint64_t *counter_totals;   // by sharded global: the sum over all shards at the last fold
	bool overdue[SHARD_LIMIT];  // the shard stayed busy through the last wait
};

static inline struct script_host *host_of(struct script_context *context)
{
	return (struct script_host *)((char *)context - offsetof(struct script_host, context));
}

// host.c

// All or none. No handler takes two, so the order does not matter.
bool take_locks(struct script_host *host, struct script_lock *locks, uint32_t count, int64_t most_ns);
void release_locks(struct script_lock *locks, uint32_t count);

// side.c

bool observe_in_controller(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
			   int64_t *result);

// print.c

// Sets up the sink, and replaces the runtime calls that print with ones that write to it.
void print_start(struct script_host *host, FILE *output);
void print_queued(struct script_host *host);
void print_flush(struct script_host *host);

// shards.c

// Returns the array for `function_uses_shards`.
bool *find_shard_users(const struct script *script);
void gates_set(struct script_host *host, enum gate gate);
// With no gate open: waits a bounded time for handlers under way, printing what they queue.
void shards_await_idle(struct script_host *host);
// The same, but it passes over none.
bool shards_are_idle_by(struct script_host *host, int64_t deadline);
// After either wait: adds to the globals what the shards have gained.
void shards_fold(struct script_host *host);
