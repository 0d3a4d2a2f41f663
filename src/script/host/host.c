// Runs the controller's handlers. A probed thread sets `busy` and then takes its lock, so the controller goes
// in the same order: gates first, lock second.
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "runtime/lock.h"
#include "runtime/queue.h"
#include "script/host/state.h"

// For a lock that changes hands and never comes free: how long before the gates are paused, and then in all.
#define POLITE_WAIT_NS (SECOND_NS / 1000)
#define LONGEST_WAIT_NS (3 * SECOND_NS)

void script_host_measure(const struct script *script, struct shared_layout *layout)
{
	layout->globals_bytes =
		ROUND_UP(script->program.globals_bytes ? script->program.globals_bytes : 1, PAGE_BYTES);
	layout->backtrace_frames = script->backtrace_frames;
	layout->output_bytes = ROUND_UP(sizeof(struct output_queue), PAGE_BYTES);
	layout->shard_bytes = ROUND_UP(sizeof(struct shard) + script->program.shard_value_bytes, PAGE_BYTES);
}

struct script_host *script_host_create(const struct script *script, struct shared_header *shared,
				       const struct shared_layout *layout, bool clock_is_counter,
				       FILE *output)
{
	struct script_host *host = allocate(1, sizeof(*host));
	host->context = (struct script_context){
		.shared = shared,
		.layout = layout,
		.globals = (uint8_t *)shared + layout->globals,
		.constants = script->program.constants.items,
		.pid = getpid(),
		.tid = getpid(),
		.lock_name = SHARD_LIMIT + 1,
	};
	host->script = script;
	host->evaluator = (struct evaluator){
		.program = &script->program,
		.context = &host->context,
		.runtime = host->runtime,
		.observe = observe_in_controller,
	};
#define X(name, function) host->runtime[RUNTIME_##name] = AS_RUNTIME_FUNCTION(function);
	RUNTIME_CALLS(X)
#undef X
	print_start(host, output);
	host->clock_is_counter = clock_is_counter;
	if (script->backtrace_frames)
		host->frame_names =
			frame_names_create((struct stack_table *)((uint8_t *)shared + layout->stacks));
	host->function_uses_shards = find_shard_users(script);
	host->counter_totals = allocate(script->sharded.count + 1, sizeof(uint64_t));
	return host;
}

void script_host_destroy(struct script_host *host)
{
	if (!host)
		return;
	evaluator_free(&host->evaluator);
	frame_names_destroy(host->frame_names);
	vector_free(&host->record);
	free(host->function_uses_shards);
	free(host->counter_totals);
	free(host);
}

struct frame_names *script_host_frame_names(const struct script_host *host)
{
	return host->frame_names;
}

void script_host_set_input(struct script_host *host, unsigned char byte)
{
	host->input = byte;
}

void release_locks(struct script_lock *locks, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		PUBLISH(locks[i].owner, 0);
}

bool take_locks(struct script_host *host, struct script_lock *locks, uint32_t count, int64_t most_ns)
{
	host->deadline = monotonic_ns() + most_ns;
	uint32_t taken = 0;
	while (taken < count && lock_wait(&host->context, &locks[taken]))
		taken++;
	if (taken < count)
		release_locks(locks, taken);
	return taken == count;
}

// Takes the locks, and folds the shards if asked. With both, the handler sees each hit whole or not at all,
// and the gates need stay paused no longer: later hits wait for the lock or count for next time.
static bool take_globals(struct script_host *host, struct script_lock *locks, uint32_t count, bool folds)
{
	if (!folds && take_locks(host, locks, count, POLITE_WAIT_NS))
		return true;
	gates_set(host, GATE_PAUSED);
	if (folds)
		shards_await_idle(host);
	bool taken = take_locks(host, locks, count, LONGEST_WAIT_NS);
	if (taken && folds)
		shards_fold(host);
	gates_set(host, GATE_OPEN);
	return taken;
}

static void describe_failure(struct script_host *host, const char *message, uint32_t place, struct error *err)
{
	scoped_memory char *shown = text_printable(message, "\t");
	scoped_memory char *where = script_describe_place(host->script, place);
	fail(err, "%s %s", shown, where);
}

enum handler_outcome script_host_run(struct script_host *host, uint32_t handler, struct error *err)
{
	const struct ir_handler *code = &host->script->program.handlers.items[handler];
	struct script_context *context = &host->context;
	struct script_lock *lock = NULL;
	if (code->lock != IR_NO_LOCK && !host->frozen)
		lock = (struct script_lock *)context->globals + code->lock;

	// The first call does the bulk of the printing while nobody is kept waiting.
	print_queued(host);
	if (!take_globals(host, lock, lock != NULL,
			  !host->frozen && host->function_uses_shards[code->function])) {
		count_loss(context->shared, LOSS_LOCK);
		return HANDLER_SKIPPED;
	}
	print_queued(host);
	evaluate_function(&host->evaluator, code->function, NULL);
	release_locks(lock, lock != NULL);
	print_flush(host);

	if (!context->scratch[SCRATCH_STOPPED])
		return HANDLER_DONE;
	bool failed = context->scratch[SCRATCH_ABORTED];
	if (failed)
		describe_failure(host, context->message, (uint32_t)context->place, err);
	runtime_stopped(context);
	return failed ? HANDLER_FAILED : HANDLER_EXITED;
}

bool script_host_drain(struct script_host *host, struct error *err)
{
	print_queued(host);
	print_flush(host);
	errno = host->output_errno;
	return !errno || fail_os(err, "cannot write the script's output");
}

uint64_t script_host_queue_position(const struct script_host *host)
{
	return host->queue_read;
}

void script_host_freeze(struct script_host *host)
{
	if (host->frozen)
		return;
	gates_set(host, GATE_CLOSED);
	shards_await_idle(host);
	host->frozen = true;
	shards_fold(host);
	PUBLISH(host->context.shared->frozen, 1);
	futex_wake(&host->context.shared->frozen);
}

void script_host_failure(struct script_host *host, struct error *err)
{
	struct shared_failure *failure = &host->context.shared->failure;
	// The state changes first, and the message follows.
	host->deadline = monotonic_ns() + SECOND_NS;
	for (unsigned round = 0; !READ_ONCE(failure->complete); round++) {
		if (!host_pause(&host->context, round)) {
			fail(err, "a handler failed, and its process ended before it could say why");
			return;
		}
	}
	char message[sizeof(failure->message)];
	runtime_string_copy(&host->context, message, sizeof(message), failure->message);
	describe_failure(host, message, READ_ONCE(failure->place), err);
}
