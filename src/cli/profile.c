#include <getopt.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/cli.h"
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

enum { OPTION_ALLOW_SECCOMP = 256, USUAL_HZ = 1000, MOST_HZ = 10000 };

static bool take_option(struct run_options *run, int option, struct error *err)
{
	uint64_t hz;
	switch (option) {
	case 'o':
		run->profile->path = optarg;
		return true;
	case 'T':
		return parse_seconds(optarg, &run->time_limit_ns, err);
	case 'p':
		return parse_pid(optarg, &run->pid, err);
	case 'F':
		if (!parse_size("--hz", optarg, 1, MOST_HZ, &hz, err))
			return false;
		run->profile->hz = (uint32_t)hz;
		return true;
	default:
		return run->allow_seccomp = true;
	}
}

static int profile(struct run_options run, bool is_quiet)
{
	struct script_options script = { 0 };
	profile_script(run.profile, &script);
	run.source = &script;
	run.inform = is_quiet ? NULL : print_on_terminal;
	int status = run_script(&run);
	free((char *)script.arguments.items[0]);
	vector_free(&script.arguments);
	vector_free(&script.limits);
	if (run.profile->samples && !is_quiet && isatty(STDERR_FILENO))
		notice(print_line,
		       "took %" PRIu64 " samples, in %s; `stylet report` shows where the time went",
		       run.profile->samples, run.profile->path);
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
	static const struct option long_options[] = { { "hz", required_argument, NULL, 'F' },
						      FORMAT_OPTIONS,
						      { "allow-seccomp", no_argument, NULL,
							OPTION_ALLOW_SECCOMP },
						      { "quiet", no_argument, NULL, 'q' },
						      { "help", no_argument, NULL, 'h' },
						      { 0 } };
	struct clock_keeper clock;
	clock_begin(&clock);
	struct profile_settings settings = { .path = DEFAULT_TRACE, .hz = USUAL_HZ };
	struct run_options run = {
		.clock = &clock, .warn = print_line, .complain = print_lines, .profile = &settings
	};
	bool is_quiet = false, reports = false, is_json = false;
	for (int option;
	     (option = getopt_long(count, arguments, "+:o:T:p:F:qh", long_options, NULL)) != -1;) {
		struct error err;
		if (option == 'h') {
			fputs(usage, stdout);
			return finish_printing();
		}
		if (option == '?' || option == ':')
			return print_bad_option("profile", option, arguments);
		reports |= is_format_option(option);
		if (option == 'q')
			is_quiet = true;
		else if (is_format_option(option) ? !parse_format(option, optarg, &is_json, &err)
						  : !take_option(&run, option, &err))
			return print_misuse("profile", "%s", err.message);
	}
	run.command = optind < count ? arguments + optind : NULL;
	if (!run.command == !run.pid)
		return print_misuse("profile", "give either -- COMMAND or -p PID");
	int status = profile(run, is_quiet || reports);
	return reports && settings.is_written ? report(settings.path, is_json) ?: status : status;
}
