// Errors, and the two ways in which a script ends its run.
#include "runtime/calls.h"
#include "runtime/raise.h"
#include "runtime/sink.h"
#include "runtime/untrusted.h"

static struct sink start_error(struct script_context *context, const char *text)
{
	struct sink sink = sink_for_string(context->message, sizeof(context->message));
	sink_text(&sink, text);
	context->failed = 1;
	return sink;
}

int64_t runtime_raise(struct script_context *context, const char *message)
{
	struct sink sink = start_error(context, message);
	sink_end_string(&sink);
	return 0;
}

int64_t raise_with_number(struct script_context *context, const char *before, int64_t number,
			  const char *after)
{
	struct sink sink = start_error(context, before);
	if (number < 0)
		sink_byte(&sink, '-');
	sink_number(&sink, number < 0 ? -(uint64_t)number : (uint64_t)number, 10, 0, ' ');
	sink_text(&sink, after);
	sink_end_string(&sink);
	return 0;
}

int64_t runtime_bad_address(struct script_context *context, uint64_t address)
{
	struct sink sink = start_error(context, "read fault at address 0x");
	sink_number(&sink, address, 16, 0, ' ');
	sink_end_string(&sink);
	return 0;
}

int64_t runtime_catch(struct script_context *context, char *to, int64_t capacity)
{
	context->failed = 0;
	return capacity ? runtime_string_copy(context, to, capacity, context->message) : 0;
}

static bool move_state(struct shared_header *shared, uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(&shared->state, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_RELAXED);
}

int64_t runtime_exit(struct script_context *context)
{
	move_state(context->shared, RUN_ACTIVE, RUN_EXITED);
	context->scratch[SCRATCH_STOPPED] = 1;
	return 0;
}

int64_t runtime_abort(struct script_context *context)
{
	struct shared_header *shared = context->shared;
	// An error in what a handler does after its own exit() is still an error.
	if (move_state(shared, RUN_ACTIVE, RUN_FAILED) ||
	    (context->scratch[SCRATCH_STOPPED] && move_state(shared, RUN_EXITED, RUN_FAILED))) {
		shared->failure.place = (uint32_t)context->place;
		runtime_string_copy(context, shared->failure.message, sizeof(shared->failure.message),
				    context->message);
		PUBLISH(shared->failure.complete, 1);
	}
	runtime_output_end(context);
	context->failed = 0;
	context->scratch[SCRATCH_ABORTED] = 1;
	context->scratch[SCRATCH_STOPPED] = 1;
	return 1;
}

int64_t runtime_stopped(struct script_context *context)
{
	context->scratch[SCRATCH_STOPPED] = 0;
	context->scratch[SCRATCH_ABORTED] = 0;
	host_stop(context);
	return 0;
}

int64_t runtime_clock(struct script_context *context)
{
	return host_clock(context);
}
