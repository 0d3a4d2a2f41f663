#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "trace/file/reader.h"

static const char usage[] =
	"usage: stylet info [--threads] [--format FORMAT] [FILE]\n"
	"\n"
	"Says what a trace holds, and what is missing from it, in lines of `key: value`. The default FILE\n"
	"is " DEFAULT_TRACE ".\n"
	"\n"
	"  --threads          add a line for each thread\n" FORMAT_USAGE "\n"
	"example: stylet info stylet.trace\n";

// Where `json` is NULL, these print lines of text.
static void print_count(struct json *json, const char *key, uint64_t count)
{
	if (json)
		json_count(json, key, count);
	else
		printf("%s: %" PRIu64 "\n", key, count);
}

static void print_flag(struct json *json, const char *key, bool flag)
{
	if (json)
		json_flag(json, key, flag);
	else
		printf("%s: %s\n", key, flag ? "yes" : "no");
}

static void print_totals(struct json *json, const struct trace *trace)
{
	print_count(json, "calls", trace->calls);
	print_count(json, "lost", trace->lost);
	print_count(json, "threads", trace->thread_count);
	print_count(json, "processes", trace->process_count);
	print_count(json, "functions", trace->function_count);
	print_count(json, "records", trace->records);
	print_flag(json, "complete", trace->is_complete);
}

static void print_times(struct json *json, const struct trace *trace)
{
	time_t start = (int64_t)(trace->start_ns + (uint64_t)trace->wall_offset_ns) / NS_PER_SECOND;
	struct tm parts;
	char date[64];
	bool has_date = trace->start_ns && trace->wall_offset_ns && gmtime_r(&start, &parts) &&
			strftime(date, sizeof(date), "%FT%TZ", &parts);
	if (json)
		json_text(json, "started", has_date ? date : NULL);
	else if (has_date)
		printf("started: %s\n", date);
	print_count(json, "duration_ns", trace->end_ns - trace->start_ns);
	if (json)
		json_real(json, "resolution_ns", trace->resolution_ns);
	else
		printf("resolution_ns: %.3g\n", trace->resolution_ns);
}

static void print_options(struct json *json, const struct trace *trace)
{
	print_flag(json, "exits", !trace->entries_only);
	if (trace->most_depth)
		print_count(json, "depth_limit", trace->most_depth);
	if (trace->least_duration_ns)
		print_count(json, "least_duration_ns", (uint64_t)trace->least_duration_ns);
	if (trace->most_depth || trace->least_duration_ns)
		print_count(json, "filtered", trace->filtered);
	if (trace->sample_period_ns) {
		print_count(json, "samples", trace->samples);
		print_count(json, "sample_period_ns", trace->sample_period_ns);
	}
	if (trace->flight_bytes) {
		print_count(json, "flight_bytes", trace->flight_bytes);
		print_count(json, "overwritten", trace->overwritten);
	}
	print_count(json, "version", trace->version);
	print_count(json, "bytes", trace->file_bytes);
}

static void print_process(const struct trace_process *process)
{
	printf("process: %d, ", process->pid);
	switch (process->end) {
	case PROCESS_EXITED:
		printf("exited with %d", process->status);
		break;
	case PROCESS_KILLED:
		printf("killed by signal %d", process->status);
		break;
	case PROCESS_REPLACED:
		fputs("replaced by exec", stdout);
		break;
	case PROCESS_LEFT:
		fputs("left the recording", stdout);
		break;
	case PROCESS_END_UNKNOWN:
		fputs("end unknown", stdout);
		break;
	}
	scoped_memory char *program = text_printable(process->program, "");
	scoped_memory char *command = text_printable(process->command, "");
	printf(", %s, run as %s\n", *program ? program : "(unknown)", *command ? command : "(unknown)");
}

static void print_thread(const struct trace *trace, const struct trace_thread *thread)
{
	scoped_memory char *name = text_printable(thread->name, "");
	printf("thread: %d, process %d, %" PRIu64 " calls, named %s\n", thread->tid,
	       trace->processes[thread->process].pid, thread->calls, *name ? name : "(unknown)");
}

static void print_trace(const struct trace *trace, bool with_threads)
{
	print_totals(NULL, trace);
	for (size_t i = 0; i < trace->problem_count; i++)
		printf("missing: %s\n", trace->problems[i]);
	for (size_t i = 0; i < trace->loss_count; i++) {
		scoped_memory char *reason = text_printable(trace->losses[i].reason, "");
		printf("loss: %" PRIu64 ", %s\n", trace->losses[i].count, reason);
	}
	print_times(NULL, trace);
	print_options(NULL, trace);
	if (trace->calls)
		printf("bytes_per_call: %.2f\n", (double)trace->file_bytes / (double)trace->calls);
	for (size_t i = 0; i < trace->process_count; i++)
		print_process(&trace->processes[i]);
	for (size_t i = 0; with_threads && i < trace->thread_count; i++)
		print_thread(trace, &trace->threads[i]);
}

static void print_process_as_json(struct json *json, const struct trace_process *process)
{
	static const char *const ends[] = { [PROCESS_EXITED] = "exited",
					    [PROCESS_KILLED] = "killed",
					    [PROCESS_REPLACED] = "replaced",
					    [PROCESS_LEFT] = "left",
					    [PROCESS_END_UNKNOWN] = "unknown" };
	json_begin_object(json, NULL);
	json_integer(json, "pid", process->pid);
	json_text(json, "program", process->program);
	json_text(json, "command", process->command);
	json_text(json, "end", process->end < COUNT(ends) ? ends[process->end] : NULL);
	if (process->end == PROCESS_EXITED || process->end == PROCESS_KILLED)
		json_integer(json, process->end == PROCESS_EXITED ? "status" : "signal", process->status);
	json_end_object(json);
}

static void print_threads_as_json(struct json *json, const struct trace *trace)
{
	json_begin_array(json, "thread_list");
	for (size_t i = 0; i < trace->thread_count; i++) {
		const struct trace_thread *thread = &trace->threads[i];
		json_begin_object(json, NULL);
		json_integer(json, "pid", trace->processes[thread->process].pid);
		json_integer(json, "tid", thread->tid);
		json_text(json, "name", thread->name);
		json_count(json, "calls", thread->calls);
		json_end_object(json);
	}
	json_end_array(json);
}

static void print_trace_as_json(const struct trace *trace, bool with_threads)
{
	struct json json = { .out = stdout };
	json_begin_object(&json, NULL);
	print_totals(&json, trace);
	json_begin_array(&json, "missing");
	for (size_t i = 0; i < trace->problem_count; i++)
		json_text(&json, NULL, trace->problems[i]);
	json_end_array(&json);
	json_begin_array(&json, "losses");
	for (size_t i = 0; i < trace->loss_count; i++) {
		json_begin_object(&json, NULL);
		json_count(&json, "count", trace->losses[i].count);
		json_text(&json, "reason", trace->losses[i].reason);
		json_end_object(&json);
	}
	json_end_array(&json);
	print_times(&json, trace);
	print_options(&json, trace);
	json_begin_array(&json, "process_list");
	for (size_t i = 0; i < trace->process_count; i++)
		print_process_as_json(&json, &trace->processes[i]);
	json_end_array(&json);
	if (with_threads)
		print_threads_as_json(&json, trace);
	json_end_object(&json);
}

struct request {
	bool with_threads, is_json;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	request->with_threads |= option == 't';
	return option == 't' || parse_format(option, optarg, &request->is_json, err);
}

int command_info(int count, char **arguments)
{
	static const struct option options[] = {
		{ "threads", no_argument, NULL, 't' }, FORMAT_OPTIONS, HELP_OPTION, { 0 }
	};
	static const struct syntax syntax = {
		.usage = usage, .letters = ":h", .long_options = options, .take = take_option
	};
	struct request request = { 0 };
	struct error err;
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (count - optind > 1)
		return print_misuse("info", "info takes one trace file");
	const struct trace *trace = trace_open(optind < count ? arguments[optind] : DEFAULT_TRACE, &err);
	if (!trace)
		return print_error(&err);
	(request.is_json ? print_trace_as_json : print_trace)(trace, request.with_threads);
	trace_close(trace);
	return finish_printing();
}
