#include <inttypes.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"
#include "trace/report/report.h"

enum {
	TIME_WIDTH = 14,
	DURATION_WIDTH = 12,
	// Deeper calls show their depth as a number, or a deep recursion would print mostly spaces.
	MOST_INDENTS = 40,
	MOST_RECORD_BYTES = 256,
};

struct replay {
	const struct trace *trace;
	char **labels;
	const struct trace_thread *thread;
	VECTOR(struct trace_step) open;
	bool is_top_unprinted; // it gets one line in all if it ends before anything else happens
	struct printer out;
};

// `duration_ns` may be NULL.
static void begin_line(struct replay *replay, uint64_t ns, const uint64_t *duration_ns, size_t depth)
{
	struct printer *out = &replay->out;
	put_decimal(out, ns - replay->trace->start_ns, 9, TIME_WIDTH);
	if (duration_ns)
		put_duration(out, " ", *duration_ns, DURATION_WIDTH);
	put_spaces(out, (duration_ns ? 0 : DURATION_WIDTH) + 2 + 2 * MIN(depth, MOST_INDENTS));
	if (depth >= MOST_INDENTS) {
		put_text(out, "[");
		put_decimal(out, depth + 1, 0, 0);
		put_text(out, "] ");
	}
}

static void put_remark(struct printer *out, const struct trace_step *step)
{
	if (step->kind == STEP_CALL || step->kind == STEP_RETURN)
		return;
	put_text(out, "  [");
	put_text(out, step_remark(step->kind));
	put_text(out, "]");
}

static void put_opening(struct replay *replay)
{
	if (!replay->is_top_unprinted)
		return;
	replay->is_top_unprinted = false;
	const struct trace_step *enter = &replay->open.items[replay->open.count - 1];
	begin_line(replay, enter->ns, NULL, replay->open.count - 1);
	put_text(&replay->out, replay->labels[enter->function]);
	put_text(&replay->out, " {");
	put_remark(&replay->out, enter);
	put_text(&replay->out, "\n");
}

static void put_ending(struct replay *replay, const struct trace_step *exit)
{
	const struct trace_step *enter = &replay->open.items[--replay->open.count];
	uint64_t duration_ns = exit->ns - enter->ns;
	bool is_whole = replay->is_top_unprinted;
	replay->is_top_unprinted = false;
	begin_line(replay, is_whole ? enter->ns : exit->ns, exit->kind == STEP_UNTIMED ? NULL : &duration_ns,
		   replay->open.count);
	if (!is_whole)
		put_text(&replay->out, "} ");
	put_text(&replay->out, replay->labels[enter->function]);
	if (is_whole)
		put_remark(&replay->out, enter);
	put_remark(&replay->out, exit);
	put_text(&replay->out, "\n");
}

static void turn_to_thread(struct replay *replay, uint32_t index)
{
	if (replay->thread == &replay->trace->threads[index])
		return;
	if (replay->thread)
		put_text(&replay->out, "\n");
	replay->thread = &replay->trace->threads[index];
	put_thread_title(&replay->out, replay->trace, replay->thread);
	put_format(&replay->out, "\n%*s%*s  call\n", TIME_WIDTH, "seconds", DURATION_WIDTH, "duration");
}

static bool put_steps(void *user, const struct trace_batch *batch)
{
	struct replay *replay = user;
	turn_to_thread(replay, batch->thread);
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		if (step_is_enter(step)) {
			put_opening(replay);
			vector_push(&replay->open, *step);
			replay->is_top_unprinted = true;
		} else {
			put_ending(replay, step);
		}
	}
	return !replay->out.failure;
}

static bool put_record(void *user, const struct trace_record *record)
{
	struct replay *replay = user;
	turn_to_thread(replay, record->thread);
	put_opening(replay);
	begin_line(replay, record->ns, NULL, replay->open.count);
	scoped_memory char *text = bytes_escaped(record->bytes, MIN(record->size, MOST_RECORD_BYTES), "\"");
	put_format(&replay->out, "* record %" PRIu32 ", %zu byte%s: \"%s\"%s\n", record->type, record->size,
		   record->size == 1 ? "" : "s", text, record->size > MOST_RECORD_BYTES ? "..." : "");
	return !replay->out.failure;
}

bool replay_write(const struct trace_part *part, FILE *file, struct error *err)
{
	struct replay replay = { .trace = part->trace,
				 .labels = labels_create(part->trace, ""),
				 .out.file = file };
	bool ok = walk_trace(part->trace, &part->filter,
			     &(struct walk_visitor){ put_steps, put_record, &replay }, err);
	vector_free(&replay.open);
	labels_free(replay.labels);
	return ok && printer_finish(&replay.out, err);
}
