#include "model.h"

#include <sys/param.h>

#include "base/scoped.h"

#define STACK UINT64_C(0x7f0000000000)

enum { FIRST_FUNCTION = 1000, MOST_MODEL_DEPTH = 40 };

struct model_call {
	uint32_t function;
	uint64_t frame, callee_frame;
};

struct walker {
	struct model_thread thread;
	struct model_call open[MOST_MODEL_DEPTH];
	size_t depth;
	uint64_t seed, ns;
	uint32_t functions;
};

static void enter(struct walker *walker, enum event_kind kind, uint64_t frame)
{
	uint32_t function = FIRST_FUNCTION + (uint32_t)random_below(&walker->seed, walker->functions);
	walker->open[walker->depth++] =
		(struct model_call){ function, frame, frame - 16 * (1 + random_below(&walker->seed, 20)) };
	vector_push(&walker->thread.events, event_of(walker->ns, kind, function, frame));
	vector_push(&walker->thread.steps, (struct trace_step){ walker->ns, function, STEP_CALL });
}

static void leave(struct walker *walker, enum step_kind kind)
{
	const struct model_call *call = &walker->open[--walker->depth];
	if (kind == STEP_RETURN)
		vector_push(&walker->thread.events,
			    event_of(walker->ns, EVENT_EXIT, call->function, call->frame));
	vector_push(&walker->thread.steps, (struct trace_step){ walker->ns, call->function, kind });
}

// A call that has jumped to another can catch nothing.
static void throw_somewhere(struct walker *walker)
{
	size_t depth = 1 + random_below(&walker->seed, walker->depth);
	while (depth < walker->depth && walker->open[depth].frame == walker->open[depth - 1].frame)
		depth++;
	while (walker->depth > depth)
		leave(walker, STEP_UNWOUND);
}

static void add_event(struct walker *walker)
{
	uint64_t *seed = &walker->seed;
	walker->ns += 1 + random_below(seed, random_below(seed, 50) ? 270 : 10000000);
	if (walker->depth && !random_below(seed, 30))
		throw_somewhere(walker);
	uint64_t choice = random_below(seed, 20);
	if (!walker->depth)
		enter(walker, EVENT_ENTRY, STACK);
	else if (walker->depth == MOST_MODEL_DEPTH || choice < 8)
		leave(walker, STEP_RETURN);
	else if (choice < 10)
		enter(walker, EVENT_TAIL_ENTRY, walker->open[walker->depth - 1].frame);
	else
		enter(walker, EVENT_ENTRY, walker->open[walker->depth - 1].callee_frame);
}

model model_create(uint64_t seed, size_t threads, size_t events_each, uint32_t functions)
{
	model result = { 0 };
	for (size_t i = 0; i < threads; i++) {
		struct walker walker = { .seed = seed * 10007 + i,
					 .ns = 1000 + i * 10000000,
					 .functions = functions };
		while (walker.thread.events.count < events_each)
			add_event(&walker);
		while (walker.depth)
			leave(&walker, STEP_STILL_OPEN);
		vector_push(&result, walker.thread);
	}
	return result;
}

void model_write(const model *threads, const struct rig *rig, uint64_t seed, size_t most_batch)
{
	scoped_memory struct writer_stream **streams = allocate(threads->count, sizeof(*streams));
	scoped_memory size_t *sent = allocate(threads->count, sizeof(*sent));
	for (size_t i = 0; i < threads->count; i++)
		streams[i] = rig_thread(rig, (int32_t)i + 1);
	for (size_t i = 0, left = threads->count; left; i = (i + 1) % threads->count) {
		const struct model_thread *thread = &threads->items[i];
		if (!streams[i])
			continue;
		size_t count = 1 + random_below(&seed, most_batch);
		count = MIN(count, thread->events.count - sent[i]);
		trace_writer_add_events(rig->writer, streams[i], thread->events.items + sent[i], count);
		sent[i] += count;
		if (sent[i] == thread->events.count) {
			trace_writer_end_stream(rig->writer, streams[i], 0);
			streams[i] = NULL;
			left--;
		}
		if (!random_below(&seed, 4 * threads->count))
			trace_writer_flush(rig->writer);
	}
}

void model_free(model *threads)
{
	vector_each(thread, threads) {
		vector_free(&thread->events);
		vector_free(&thread->steps);
	}
	vector_free(threads);
}
