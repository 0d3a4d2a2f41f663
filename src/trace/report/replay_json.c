// An object for each entry, exit and record. There may be billions, so what repeats is quoted once.
#include <inttypes.h>

#include "base/scoped.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"
#include "trace/report/report.h"

struct replay {
	const struct trace *trace;
	char **names;            // by function: its members
	VECTOR(uint64_t) starts; // of the open calls
	struct printer out;
};

static void begin_line(struct replay *replay, const char *event, uint32_t thread_index, uint64_t ns)
{
	const struct trace_thread *thread = &replay->trace->threads[thread_index];
	struct printer *out = &replay->out;
	put_text(out, "{\"event\":\"");
	put_text(out, event);
	put_text(out, "\",\"pid\":");
	put_decimal(out, (uint32_t)replay->trace->processes[thread->process].pid, 0, 0);
	put_text(out, ",\"tid\":");
	put_decimal(out, (uint32_t)thread->tid, 0, 0);
	put_text(out, ",\"time_ns\":");
	put_decimal(out, ns - replay->trace->start_ns, 0, 0);
	put_text(out, ",\"depth\":");
	put_decimal(out, replay->starts.count + 1, 0, 0);
}

static bool put_steps(void *user, const struct trace_batch *batch)
{
	struct replay *replay = user;
	struct printer *out = &replay->out;
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		bool is_enter = step_is_enter(step);
		replay->starts.count -= !is_enter;
		begin_line(replay, is_enter ? "entry" : "exit", batch->thread, step->ns);
		put_text(out, replay->names[step->function]);
		if (is_enter) {
			vector_push(&replay->starts, step->ns);
		} else if (step->kind != STEP_UNTIMED) {
			put_text(out, ",\"duration_ns\":");
			put_decimal(out, step->ns - replay->starts.items[replay->starts.count], 0, 0);
		}
		if (step->kind != STEP_CALL && step->kind != STEP_RETURN)
			put_format(out, ",\"remark\":\"%s\"", step_remark(step->kind));
		put_text(out, "}\n");
	}
	return !out->failure;
}

static bool put_record(void *user, const struct trace_record *record)
{
	struct replay *replay = user;
	scoped_memory char *data = json_quoted(record->bytes, record->size, "");
	begin_line(replay, "record", record->thread, record->ns);
	put_format(&replay->out, ",\"type\":%" PRIu32 ",\"size\":%zu,\"data\":%s}\n", record->type,
		   record->size, data);
	return !replay->out.failure;
}

bool replay_write_json(const struct trace_part *part, FILE *file, struct error *err)
{
	const struct trace *trace = part->trace;
	struct replay replay = { .trace = trace,
				 .names = allocate(trace->function_count + 1, sizeof(char *)),
				 .out.file = file };
	for (size_t i = 0; i < trace->function_count; i++) {
		const struct trace_function *function = &trace->functions[i];
		scoped_memory char *name = json_quoted(function->name, strlen(function->name), "");
		scoped_memory char *module = json_quoted(function->module, strlen(function->module), "");
		replay.names[i] = text_format(",\"function\":%s,\"module\":%s", name, module);
	}
	bool ok = walk_trace(trace, &part->filter, &(struct walk_visitor){ put_steps, put_record, &replay },
			     err);
	vector_free(&replay.starts);
	labels_free(replay.names);
	return ok && printer_finish(&replay.out, err);
}
