#include <inttypes.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/running.h"
#include "control/profiler.h"

static const char usage[] =
	"usage: stylet profile [OPTION...] (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Samples the call stacks of a program's threads and children while they run its code, into a trace "
	"for\n"
	"`stylet report` and `stylet export`. It needs neither frame pointers nor debug information.\n"
	"\n"
	"  -o FILE          where to write (default " DEFAULT_TRACE ")\n"
	"  -T SECONDS       stop sampling after this long\n"
	"  -F, --hz N       samples in a second of each thread's CPU time, up to 10000 (default 1000)\n"
	"  --allow-seccomp  attach although the process's seccomp filter may kill it for that\n"
	"  --format FORMAT  at the end also print the report, as text or json\n"
	"  --json           short for --format json\n"
	"  -q, --quiet      no summary\n"
	"\n"
	"example: stylet profile -o seq.trace -- seq -f %g 300000 >/dev/null && stylet report seq.trace\n";

enum { USUAL_HZ = 1000, MOST_HZ = 10000 };

struct request {
	struct running running;
	struct profile_settings settings;
	bool is_quiet, reports, is_json;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	switch (option) {
	case 'o':
		request->settings.path = optarg;
		return true;
	case 'F':
		return parse_count("--hz", optarg, 1, MOST_HZ, &request->settings.hz, err);
	case 'q':
		return request->is_quiet = true;
	case OPTION_FORMAT:
	case OPTION_JSON:
		request->is_quiet = request->reports = true;
		return parse_format(option, optarg, &request->is_json, err);
	default:
		return running_take_option(&request->running, option, err);
	}
}

static int profile(struct request *request)
{
	struct profile_settings *settings = &request->settings;
	struct running *running = &request->running;
	__attribute__((unused)) scoped_memory char *text = profile_script(settings, &running->script);
	running->run.profile = settings;
	running->run.inform = request->is_quiet ? NULL : print_on_terminal;
	int status = run_script(&running->run);
	running_free(running);
	if (settings->samples && !request->is_quiet)
		notice(print_on_terminal,
		       "took %" PRIu64 " samples, in %s; `stylet report` shows where the time went",
		       settings->samples, settings->path);
	return status;
}

static int report(const char *path, bool is_json)
{
	char *words[] = { "report", "--format", is_json ? "json" : "text", "--", (char *)path, NULL };
	optind = 0;
	return command_report(COUNT(words) - 1, words);
}

int command_profile(int count, char **arguments)
{
	static const struct option long_options[] = {
		{ "hz", required_argument, NULL, 'F' }, FORMAT_OPTIONS, ALLOW_SECCOMP_OPTION,
		{ "quiet", no_argument, NULL, 'q' },    HELP_OPTION,    { 0 }
	};
	static const struct syntax syntax = {
		.usage = usage, .letters = "+:o:T:p:F:qh", .long_options = long_options, .take = take_option
	};
	struct request request = { .settings = { .path = DEFAULT_TRACE, .hz = USUAL_HZ } };
	struct error err;
	running_begin(&request.running);
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (!running_take_command(&request.running, count, arguments, &err))
		return print_misuse("profile", "%s", err.message);
	status = profile(&request);
	return request.reports && request.settings.is_written
		       ? report(request.settings.path, request.is_json) ?: status
		       : status;
}
