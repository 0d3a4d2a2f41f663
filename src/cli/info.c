#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/cli.h"
#include "trace/file/reader.h"

static const char usage[] =
	"usage: stylet info [--threads] [FILE]\n"
	"\n"
	"Says what a trace holds, and what is missing from it, in lines of `key: value`. The default FILE\n"
	"is " DEFAULT_TRACE ".\n"
	"\n"
	"  --threads  add a line for each thread\n"
	"\n"
	"example: stylet info stylet.trace\n";

static void print_count(const char *key, uint64_t count)
{
	printf("%s: %" PRIu64 "\n", key, count);
}

static void print_times(const struct trace *trace)
{
	time_t start = (int64_t)(trace->start_ns + (uint64_t)trace->wall_offset_ns) / NS_PER_SECOND;
	struct tm parts;
	char date[64];
	if (trace->start_ns && trace->wall_offset_ns && gmtime_r(&start, &parts) &&
	    strftime(date, sizeof(date), "%FT%TZ", &parts))
		printf("started: %s\n", date);
	print_count("duration_ns", trace->end_ns - trace->start_ns);
	printf("resolution_ns: %.3g\n", trace->resolution_ns);
}

static void print_options(const struct trace *trace)
{
	printf("exits: %s\n", trace->entries_only ? "no" : "yes");
	if (trace->most_depth)
		print_count("depth_limit", trace->most_depth);
	if (trace->least_duration_ns)
		print_count("least_duration_ns", (uint64_t)trace->least_duration_ns);
	if (trace->most_depth || trace->least_duration_ns)
		print_count("filtered", trace->filtered);
	if (trace->sample_period_ns) {
		print_count("samples", trace->samples);
		print_count("sample_period_ns", trace->sample_period_ns);
	}
	if (trace->flight_bytes) {
		print_count("flight_bytes", trace->flight_bytes);
		print_count("overwritten", trace->overwritten);
	}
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
	print_count("calls", trace->calls);
	print_count("lost", trace->lost);
	print_count("threads", trace->thread_count);
	print_count("processes", trace->process_count);
	print_count("functions", trace->function_count);
	print_count("records", trace->records);
	printf("complete: %s\n", trace->is_complete ? "yes" : "no");
	for (size_t i = 0; i < trace->problem_count; i++)
		printf("missing: %s\n", trace->problems[i]);
	for (size_t i = 0; i < trace->loss_count; i++) {
		scoped_memory char *reason = text_printable(trace->losses[i].reason, "");
		printf("loss: %" PRIu64 ", %s\n", trace->losses[i].count, reason);
	}
	print_times(trace);
	print_options(trace);
	print_count("version", trace->version);
	print_count("bytes", trace->file_bytes);
	if (trace->calls)
		printf("bytes_per_call: %.2f\n", (double)trace->file_bytes / (double)trace->calls);
	for (size_t i = 0; i < trace->process_count; i++)
		print_process(&trace->processes[i]);
	for (size_t i = 0; with_threads && i < trace->thread_count; i++)
		print_thread(trace, &trace->threads[i]);
}

int command_info(int count, char **arguments)
{
	static const struct option options[] = { { "threads", no_argument, NULL, 't' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	bool with_threads = false;
	for (int option; (option = getopt_long(count, arguments, ":h", options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return finish_printing();
		}
		if (option != 't')
			return print_bad_option("info", option, arguments);
		with_threads = true;
	}
	if (count - optind > 1)
		return print_misuse("info", "info takes one trace file");
	struct error err;
	const struct trace *trace = trace_open(optind < count ? arguments[optind] : DEFAULT_TRACE, &err);
	if (!trace)
		return print_error(&err);
	print_trace(trace, with_threads);
	trace_close(trace);
	return finish_printing();
}
