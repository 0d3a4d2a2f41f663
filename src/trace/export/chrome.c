// The Trace Event format. Calls are pairs of B and E events, whose order keeps the nesting of calls that
// share a time; X events would leave it to guesswork.
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/scoped.h"
#include "trace/export/export.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

struct chrome {
	const struct trace *trace;
	char **labels; // as JSON strings
	const struct trace_thread *thread;
	char ids[48];          // the thread's, as members of an event
	const char *separator; // before the next element of the array being written
	struct nesting_gauge nesting;
	struct printer out;
};

// Frees the text.
static char *json_string(char *text)
{
	char *json = json_quoted(text, strlen(text), "");
	free(text);
	return json;
}

static void put_separator(struct chrome *chrome)
{
	put_text(&chrome->out, chrome->separator);
	chrome->separator = ",\n";
}

static void put_caveat(void *user, const char *phrase)
{
	struct chrome *chrome = user;
	scoped_memory char *json = json_string(name_shortened(phrase, ""));
	put_separator(chrome);
	put_text(&chrome->out, json);
}

static void put_naming(struct chrome *chrome, const char *what, const char *name)
{
	scoped_memory char *json = json_string(name_shortened(name, ""));
	put_separator(chrome);
	put_format(&chrome->out, "{\"ph\":\"M\",%s,\"name\":\"%s\",\"args\":{\"name\":%s}}", chrome->ids,
		   what, json);
}

static void turn_to_thread(struct chrome *chrome, uint32_t index)
{
	const struct trace_thread *thread = &chrome->trace->threads[index], *last = chrome->thread;
	if (thread == last)
		return;
	chrome->thread = thread;
	const struct trace_process *process = &chrome->trace->processes[thread->process];
	snprintf(chrome->ids, sizeof(chrome->ids), "\"pid\":%d,\"tid\":%d", process->pid, thread->tid);
	if (!last || last->process != thread->process)
		put_naming(chrome, "process_name", basename(process->program));
	put_naming(chrome, "thread_name", thread->name);
}

static inline void begin_event(struct chrome *chrome, char phase, uint64_t ns)
{
	// The thread's name came first.
	put_text(&chrome->out, ",\n{\"ph\":\"");
	put_bytes(&chrome->out, &phase, 1);
	put_text(&chrome->out, "\",");
	put_text(&chrome->out, chrome->ids);
	put_text(&chrome->out, ",\"ts\":");
	put_decimal(&chrome->out, ns - chrome->trace->start_ns, 3, 0);
}

static bool put_steps(void *user, const struct trace_batch *batch)
{
	struct chrome *chrome = user;
	struct printer *out = &chrome->out;
	turn_to_thread(chrome, batch->thread);
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		gauge_step(&chrome->nesting, step);
		begin_event(chrome, step_is_enter(step) ? 'B' : 'E', step->ns);
		// Some viewers pair an end with its beginning by name.
		put_text(out, ",\"name\":");
		put_text(out, chrome->labels[step->function]);
		if (step->kind != STEP_CALL && step->kind != STEP_RETURN) {
			put_text(out, step_is_enter(step) ? ",\"args\":{\"beginning\":\""
							  : ",\"args\":{\"ending\":\"");
			put_text(out, step_remark(step->kind));
			put_text(out, "\"}");
		}
		put_text(out, "}");
	}
	return !out->failure;
}

static bool put_record(void *user, const struct trace_record *record)
{
	struct chrome *chrome = user;
	turn_to_thread(chrome, record->thread);
	scoped_memory char *data =
		json_string(bytes_escaped(record->bytes, MIN(record->size, EXPORT_MOST_RECORD_BYTES), ""));
	begin_event(chrome, 'i', record->ns);
	put_format(&chrome->out,
		   ",\"s\":\"t\",\"name\":\"record %" PRIu32 "\",\"args\":{\"size\":%zu,\"data\":%s}}",
		   record->type, record->size, data);
	return !chrome->out.failure;
}

bool export_chrome(struct export_job *job, struct error *err)
{
	const struct trace *trace = job->part.trace;
	struct chrome chrome = { .trace = trace,
				 .labels = labels_create(trace, ""),
				 .separator = "\n",
				 .out.file = job->output->file };
	for (char **label = chrome.labels; *label; label++)
		*label = json_string(*label);
	put_text(&chrome.out, "{\"traceEvents\":[");
	bool ok = walk_trace(trace, &job->part.filter,
			     &(struct walk_visitor){ put_steps, put_record, &chrome }, err);
	put_text(&chrome.out, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"warnings\":[");
	chrome.separator = "";
	each_caveat(trace, put_caveat, &chrome);
	put_text(&chrome.out, "]}}\n");
	labels_free(chrome.labels);
	job->deepest = chrome.nesting.deepest;
	return ok && printer_finish(&chrome.out, err);
}
