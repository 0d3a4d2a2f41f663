#include "trace/report/walk.h"

#include "base/vector.h"

struct walk {
	const struct walk_filter *filter;
	const struct walk_visitor *visitor;
	struct trace_cursor *cursor;
	struct trace_batch pending; // read and filtered, but not yet visited
	bool is_over;
	uint32_t chosen_depth; // open calls from the outermost chosen one down, after `pending`
	VECTOR(struct trace_step) kept;
};

static void keep_chosen_calls(struct walk *walk, struct trace_batch *batch)
{
	const bool *functions = walk->filter->functions;
	uint32_t most = walk->filter->most_depth ? walk->filter->most_depth : UINT32_MAX;
	uint32_t depth = walk->chosen_depth;
	batch->depth = depth < most ? depth : most;
	vector_reserve(&walk->kept, batch->count);
	struct trace_step *out = walk->kept.items;
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		if (depth == 0 && (!step_is_enter(step) || (functions && !functions[step->function])))
			continue;
		if (step_is_enter(step) ? depth++ < most : --depth < most)
			*out++ = *step;
	}
	walk->chosen_depth = depth;
	batch->steps = walk->kept.items;
	batch->count = (size_t)(out - walk->kept.items);
}

static bool has_pending(struct walk *walk)
{
	const struct walk_filter *filter = walk->filter;
	while (!walk->is_over && walk->pending.count == 0) {
		struct trace_batch batch;
		if (!trace_cursor_next(walk->cursor, &batch))
			return false;
		if (filter->threads && !filter->threads[batch.thread])
			continue;
		if (filter->functions || filter->most_depth)
			keep_chosen_calls(walk, &batch);
		walk->pending = batch;
	}
	return !walk->is_over;
}

static void visit_pending(struct walk *walk, size_t count)
{
	struct trace_batch part = walk->pending;
	part.count = count;
	walk->is_over = count && !walk->visitor->steps(walk->visitor->user, &part);
	walk->pending.steps += count;
	walk->pending.count -= count;
	for (size_t i = 0; walk->pending.count && i < count; i++)
		walk->pending.depth += step_is_enter(&part.steps[i]) ? 1 : -1;
}

// A record that shares its time with either end of a call belongs inside that call.
static bool comes_before(const struct trace_step *step, const struct trace_record *record)
{
	return step->ns < record->ns ||
	       (step->ns == record->ns && (step_is_enter(step) || step->kind == STEP_UNTIMED));
}

static bool visit_up_to_record(void *user, const struct trace_record *record)
{
	struct walk *walk = user;
	const struct trace_batch *pending = &walk->pending;
	if (walk->filter->threads && !walk->filter->threads[record->thread])
		return true;
	while (has_pending(walk) && pending->thread <= record->thread) {
		size_t count = pending->thread < record->thread ? pending->count : 0;
		while (count < pending->count && comes_before(&pending->steps[count], record))
			count++;
		visit_pending(walk, count);
		if (pending->count)
			break;
	}
	bool is_in_call = pending->count && pending->thread == record->thread && pending->depth;
	if (!walk->is_over && (is_in_call || !walk->filter->functions))
		walk->is_over = !walk->visitor->record(walk->visitor->user, record);
	return !walk->is_over;
}

static struct trace_selection selection_for(const struct trace *trace, const struct walk_filter *filter)
{
	struct trace_selection selection = { .from_ns = filter->from_ns, .to_ns = filter->to_ns };
	size_t chosen = 0;
	for (uint32_t i = 0; filter->threads && i < trace->thread_count; i++) {
		if (filter->threads[i]) {
			chosen++;
			selection.thread = i;
		}
	}
	selection.one_thread = chosen == 1;
	return selection;
}

bool walk_trace(const struct trace *trace, const struct walk_filter *filter,
		const struct walk_visitor *visitor, struct error *err)
{
	static const struct walk_filter everything;
	struct walk walk = { .filter = filter ? filter : &everything, .visitor = visitor };
	struct trace_selection selection = selection_for(trace, walk.filter);
	walk.cursor = trace_cursor_open(trace, &selection);
	bool ok = !visitor->record || !trace->records ||
		  trace_each_record(trace, &selection, visit_up_to_record, &walk, err);
	while (ok && has_pending(&walk))
		visit_pending(&walk, walk.pending.count);
	vector_free(&walk.kept);
	return trace_cursor_close(walk.cursor, err) && ok;
}
