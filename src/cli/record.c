#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/running.h"
#include "control/record.h"

static const char usage[] =
	"usage: stylet record [OPTION...] (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Records every call of a program, its libraries and its children. Without -f and -m, the C and C++\n"
	"runtimes and the loader are left out. The first four options may be repeated.\n"
	"\n"
	"  -f PATTERN                only functions that match\n"
	"  -m MODULE                 only in this module: a path, glob or base name\n"
	"  -F, --exclude PATTERN     not functions that match\n"
	"  -M, --exclude-module M    not in this module\n"
	"  -o FILE                   where to write (default " DEFAULT_TRACE ")\n"
	"  -T SECONDS                stop recording after this long\n"
	"  --depth N                 only calls at most N deep\n"
	"  --min-duration TIME       only calls that take this long, such as 10us\n"
	"  --entries-only            no exits, and so no durations\n"
	"  --flight SIZE             keep only the last SIZE bytes, such as 8M, in memory; write them\n"
	"                            at the end, on a crash, and when Stylet gets SIGUSR1\n"
	"  --drop                    lose calls rather than wait when the disk is slow\n"
	"  --buffer-size SIZE        of each buffer (default 32K)\n"
	"  --buffer-count N          at least one for each thread (default 2048)\n"
	"  --instance ID             also take records from clients of the trace library\n"
	"  --allow-seccomp           attach although the process's seccomp filter may kill it for that\n"
	"  -q, --quiet               no progress and no summary\n"
	"\n"
	"example: stylet record -m libc.so.6 -- ls && stylet report\n";

enum {
	OPTION_DEPTH = OPTION_AFTER_RUNNING,
	OPTION_MIN_DURATION,
	OPTION_ENTRIES_ONLY,
	OPTION_FLIGHT,
	OPTION_DROP,
	OPTION_BUFFER_SIZE,
	OPTION_BUFFER_COUNT,
	OPTION_INSTANCE,
};

#define MOST_BUFFER_MEMORY (UINT64_C(4) << 30)

struct request {
	struct running running;
	struct record_settings settings;
	bool is_quiet;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	struct record_settings *settings = &request->settings;
	struct recording_options *service = &settings->service;
	switch (option) {
	case 'f':
		return vector_push(&settings->functions, optarg);
	case 'm':
		return vector_push(&settings->modules, optarg);
	case 'F':
		return vector_push(&settings->excluded.functions, optarg);
	case 'M':
		return vector_push(&settings->excluded.modules, optarg);
	case 'o':
		service->path = optarg;
		return true;
	case 'q':
		return request->is_quiet = true;
	case OPTION_DEPTH:
		return parse_count("--depth", optarg, 1, INT32_MAX, &service->most_depth, err);
	case OPTION_MIN_DURATION:
		return parse_duration("--min-duration", optarg, &service->least_duration_ns, err);
	case OPTION_ENTRIES_ONLY:
		return service->entries_only = true;
	case OPTION_FLIGHT:
		return parse_size("--flight", optarg, 64 << 10, UINT64_C(64) << 30, &service->flight_bytes,
				  err);
	case OPTION_DROP:
		service->shape.drops = 1;
		return true;
	case OPTION_BUFFER_SIZE:
		return parse_count("--buffer-size", optarg, PAGE_BYTES, 64 << 20,
				   &service->shape.buffer_bytes, err);
	case OPTION_BUFFER_COUNT:
		return parse_count("--buffer-count", optarg, 2, QUEUE_MOST_BUFFERS,
				   &service->shape.buffer_count, err);
	case OPTION_INSTANCE:
		service->instance = optarg;
		return true;
	default:
		return running_take_option(&request->running, option, err);
	}
}

static int check(struct request *request, int count, char **arguments)
{
	struct error err;
	struct recording_options *service = &request->settings.service;
	service->shape.buffer_bytes = ROUND_UP(service->shape.buffer_bytes, PAGE_BYTES);
	if (!running_take_command(&request->running, count, arguments, &err))
		return print_misuse("record", "%s", err.message);
	if (service->entries_only && service->least_duration_ns)
		return print_misuse("record",
				    "--min-duration needs the exits that --entries-only leaves out");
	if ((uint64_t)service->shape.buffer_bytes * service->shape.buffer_count > MOST_BUFFER_MEMORY)
		return print_misuse(
			"record",
			"the buffers may take at most 4G in all; lower --buffer-count or --buffer-size");
	return KEEP_GOING;
}

static int parse(struct request *request, int count, char **arguments)
{
	static const struct option long_options[] = {
		{ "exclude", required_argument, NULL, 'F' },
		{ "exclude-module", required_argument, NULL, 'M' },
		{ "depth", required_argument, NULL, OPTION_DEPTH },
		{ "min-duration", required_argument, NULL, OPTION_MIN_DURATION },
		{ "entries-only", no_argument, NULL, OPTION_ENTRIES_ONLY },
		{ "flight", required_argument, NULL, OPTION_FLIGHT },
		{ "drop", no_argument, NULL, OPTION_DROP },
		{ "buffer-size", required_argument, NULL, OPTION_BUFFER_SIZE },
		{ "buffer-count", required_argument, NULL, OPTION_BUFFER_COUNT },
		{ "instance", required_argument, NULL, OPTION_INSTANCE },
		ALLOW_SECCOMP_OPTION,
		{ "quiet", no_argument, NULL, 'q' },
		HELP_OPTION,
		{ 0 },
	};
	static const struct syntax syntax = { .usage = usage,
					      .letters = "+:f:m:F:M:o:T:p:x:qh",
					      .long_options = long_options,
					      .take = take_option };
	int status = parse_options(&syntax, request, count, arguments);
	return status == KEEP_GOING ? check(request, count, arguments) : status;
}

static char *describe(const struct recording_progress *progress)
{
	scoped_memory char *lost =
		progress->lost ? text_format(", %" PRIu64 " lost", progress->lost) : text_copy("");
	return text_format("%" PRIu64 " calls%s, %.1f MB", progress->calls, lost,
			   (double)progress->file_bytes / 1e6);
}

// The program may be using the terminal too, so this stays in the top right corner and leaves the cursor
// alone.
static void show_progress(const struct recording_progress *progress)
{
	static int shown_width;
	struct winsize window;
	if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 ||
	    (!progress && !shown_width))
		return;
	scoped_memory char *state = progress ? describe(progress) : NULL;
	scoped_memory char *text = state ? text_format(" stylet: %s ", state) : text_copy("");
	int width = (int)strlen(text) > shown_width ? (int)strlen(text) : shown_width;
	int column = (window.ws_col ? window.ws_col : 80) - width;
	if (column < 1)
		return;
	fprintf(stderr, "\0337\033[1;%dH\033[%sm%*s\033[0m\0338", column, progress ? "7" : "0", width, text);
	shown_width = width;
}

static int record(struct request *request)
{
	struct record_settings *settings = &request->settings;
	scoped_memory __attribute__((unused)) char *text = record_script(settings, &request->running.script);
	if (settings->service.instance)
		setenv("STYLET_TRACE_INSTANCE", settings->service.instance, 1);
	const char *terminal = getenv("TERM");
	bool is_watched = !request->is_quiet && isatty(STDERR_FILENO);
	if (is_watched && terminal && strcmp(terminal, "dumb") != 0)
		settings->show_progress = show_progress;
	request->running.run.record = settings;
	request->running.run.inform = is_watched ? print_line : NULL;
	int status = run_script(&request->running.run);
	scoped_memory char *totals = describe(&settings->totals);
	if (settings->totals.lost)
		notice(print_line,
		       "warning: recorded %s; more or larger buffers may help (--buffer-count, "
		       "--buffer-size)",
		       totals);
	else if (is_watched && settings->totals.file_bytes)
		notice(print_line, "recorded %s, in %s; `stylet report` shows where the time went", totals,
		       settings->service.path);
	return status;
}

int command_record(int count, char **arguments)
{
	struct request request = {
		.settings.service = { .path = DEFAULT_TRACE,
				      .shape = { .buffer_bytes = 32 << 10, .buffer_count = 2048 } },
	};
	running_begin(&request.running);
	int status = parse(&request, count, arguments);
	if (status == KEEP_GOING)
		status = record(&request);
	running_free(&request.running);
	vector_free(&request.settings.functions);
	vector_free(&request.settings.modules);
	vector_free(&request.settings.excluded.functions);
	vector_free(&request.settings.excluded.modules);
	return status;
}
