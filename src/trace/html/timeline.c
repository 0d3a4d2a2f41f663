#include "trace/html/timeline.h"

#include "base/memory.h"
#include "base/scoped.h"

_Static_assert(STEP_UNTIMED - STEP_RETURN == SPAN_UNTIMED, "span kinds follow step kinds");

struct thread_size {
	uint64_t calls;
	uint32_t index;
};

static int by_falling_calls(const void *left, const void *right)
{
	const struct thread_size *a = left, *b = right;
	if (a->calls != b->calls)
		return a->calls < b->calls ? 1 : -1;
	return (a->index > b->index) - (a->index < b->index);
}

void timeline_init(struct timeline *timeline, const struct trace *trace)
{
	*timeline = (struct timeline){ .spans = allocate(TIMELINE_MOST_SPANS, sizeof(struct span)),
				       .has_thread = allocate(trace->thread_count, sizeof(bool)) };
	scoped_memory struct thread_size *sizes = allocate(trace->thread_count, sizeof(*sizes));
	for (uint32_t i = 0; i < trace->thread_count; i++)
		sizes[i] = (struct thread_size){ trace->threads[i].calls, i };
	qsort(sizes, trace->thread_count, sizeof(*sizes), by_falling_calls);
	for (size_t rank = 0; rank < trace->thread_count; rank++) {
		if (rank < TIMELINE_MOST_THREADS)
			timeline->has_thread[sizes[rank].index] = true;
		else
			timeline->threads_left_out += sizes[rank].calls != 0;
	}
}

static inline void join(struct span *run, const struct span *span)
{
	run->kind = SPAN_RUN;
	run->end_ns = span->end_ns;
	run->busy_ns += span->busy_ns;
	run->calls += span->calls;
	run->hidden_calls += span->hidden_calls;
	if (span->longest_ns > run->longest_ns) {
		run->longest_ns = span->longest_ns;
		run->function = span->function;
	}
}

// Adds at most one span. The deeper spans at the end are its callees, and one in its row has the same caller.
static inline void place(struct timeline *timeline, struct span span)
{
	if (span.end_ns - span.start_ns < timeline->grain_ns) {
		for (; timeline->count; timeline->count--) {
			struct span *last = &timeline->spans[timeline->count - 1];
			if (last->thread != span.thread || last->row < span.row)
				break;
			if (last->row == span.row) {
				if (span.end_ns - last->start_ns >= timeline->grain_ns)
					break;
				join(last, &span);
				return;
			}
			span.calls += last->calls;
			span.hidden_calls += last->calls;
		}
	}
	timeline->spans[timeline->count++] = span;
}

// Merging may stall while deep stacks of long calls fill the spans, but not once the grain outgrows them.
static void coarsen(struct timeline *timeline)
{
	while (timeline->count > TIMELINE_MOST_SPANS / 8 * 7) {
		uint64_t growth = timeline->grain_ns / 4 + 1;
		if (__builtin_add_overflow(timeline->grain_ns, growth, &timeline->grain_ns))
			timeline->grain_ns = UINT64_MAX;
		size_t count = timeline->count;
		timeline->count = 0;
		for (size_t i = 0; i < count; i++)
			place(timeline, timeline->spans[i]);
	}
}

static inline void close_call(struct timeline *timeline, uint32_t thread, uint32_t row,
			      const struct trace_step *step)
{
	uint64_t start_ns = timeline->open[row].start_ns, hidden_calls = timeline->open[row].hidden_calls;
	if (timeline->count == TIMELINE_MOST_SPANS)
		coarsen(timeline);
	place(timeline, (struct span){ .start_ns = start_ns,
				       .end_ns = step->ns,
				       .busy_ns = step->ns - start_ns,
				       .longest_ns = step->ns - start_ns,
				       .calls = hidden_calls + !timeline->open[row].is_reopened,
				       .hidden_calls = hidden_calls,
				       .thread = thread,
				       .function = step->function,
				       .row = row,
				       .kind = step->kind - STEP_RETURN });
}

void timeline_add(struct timeline *timeline, const struct trace_batch *batch)
{
	if (!timeline->has_thread[batch->thread])
		return;
	uint32_t depth = batch->depth;
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		if (!step_is_enter(step)) {
			if (--depth < TIMELINE_MOST_ROWS)
				close_call(timeline, batch->thread, depth, step);
			continue;
		}
		if (depth < TIMELINE_MOST_ROWS) {
			timeline->open[depth].start_ns = step->ns;
			timeline->open[depth].hidden_calls = 0;
			timeline->open[depth].is_reopened = step->kind == STEP_REOPEN;
		} else {
			timeline->open[TIMELINE_MOST_ROWS - 1].hidden_calls += step->kind == STEP_CALL;
			timeline->is_too_deep = true;
		}
		depth++;
	}
}

void timeline_free(struct timeline *timeline)
{
	free(timeline->spans);
	free(timeline->has_thread);
}
