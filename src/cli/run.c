#include <fcntl.h>
#include <string.h>
#include <wordexp.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/running.h"
#include "control/results/metrics.h"

static const char usage[] =
	"usage: stylet run (-e TEXT | FILE) [ARGUMENT...] [OPTION...] [TARGET]\n"
	"\n"
	"Runs a script. FILE may be - for standard input; the arguments are the script's $1, @1 and so on.\n"
	"\n"
	"  -- COMMAND ARG...  launch a program, and follow its children\n"
	"  -c 'COMMAND'       the same, split into words as a shell would\n"
	"  -p PID, -x PID     attach to a running process\n"
	"  -o FILE            write the script's output there\n"
	"  --format FORMAT    text (the default), or json: an object for each printed line, then the "
	"globals\n"
	"  --json             short for --format json\n"
	"  --prometheus FILE  keep the globals there, in Prometheus's text format\n"
	"  --interval TIME    how often that is rewritten (default 10s)\n"
	"  --listen ADDRESS   serve them at http://ADDRESS/metrics, where ADDRESS is HOST:PORT\n"
	"  -T SECONDS         end the run after this long\n"
	"  -G NAME=VALUE      set a global\n"
	"  -D LIMIT=N         set MAXSTRINGLEN, MAXMAPENTRIES, MAXACTION, MAXNESTING or MAXBACKTRACE\n"
	"  -g                 let handlers change the program's arguments, variables and results\n"
	"  -I DIR             take functions, globals, aliases and macros from DIR/*.stp and DIR/*.stpm\n"
	"  -d FILE, --ldd     accepted; Stylet always reads the symbols of every module\n"
	"  --check            compile the script and look up its functions, but start nothing\n"
	"  --allow-seccomp    attach although the process's seccomp filter may kill it for "
	"that\n" SLOW_WATCH_USAGE "\n"
	"example: stylet run -e 'global n; probe process(\"libc.so.6\").function(\"malloc\") { n++ }' -- "
	"ls\n";

enum { OPTION_CHECK = OPTION_AFTER_RUNNING, OPTION_PROMETHEUS, OPTION_INTERVAL, OPTION_LISTEN };
enum { READ_AT_MOST = 64 << 20 };

struct request {
	struct running running;
	struct metrics_settings metrics;
	const char *command_line; // from -c
	int targets;
	char **words;
	int words_taken;
};

static bool take_pid(struct request *request, int option, struct error *err)
{
	// stap's passes are written so.
	bool is_joined = optarg != request->words[optind - 1];
	if (option == 'p' && is_joined && optarg[0] >= '1' && optarg[0] <= '5' && !optarg[1])
		return fail(err,
			    "-p%s is a pass of stap; to compile a script without running it, use --check",
			    optarg);
	request->targets++;
	return parse_pid(optarg, &request->running.run.pid, err);
}

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	request->words_taken = optind;
	switch (option) {
	case OPTION_WORD:
		vector_push(&request->running.script.arguments, optarg);
		return true;
	case 'e':
		if (request->running.script.text)
			return fail(err, "-e is given twice");
		request->running.script.text = optarg;
		return true;
	case 'c':
		request->command_line = optarg;
		request->targets++;
		return true;
	case 'p':
	case 'x':
		return take_pid(request, option, err);
	case OPTION_FORMAT:
	case OPTION_JSON:
		return parse_format(option, optarg, &request->running.run.is_json, err);
	case OPTION_PROMETHEUS:
		request->metrics.path = optarg;
		return true;
	case OPTION_INTERVAL:
		return parse_duration("--interval", optarg, &request->metrics.interval_ns, err) &&
		       (request->metrics.interval_ns >= 10 * NS_PER_MS ||
			fail(err, "--interval must be 10ms or more"));
	case OPTION_LISTEN:
		request->metrics.address = optarg;
		return true;
	case OPTION_CHECK:
		return request->running.run.check_only = true;
	case 'g':
		return request->running.script.may_change_program = true;
	case 'I':
		vector_push(&request->running.script.folders, optarg);
		return true;
	case 'd':
		return true;
	default:
		return running_take_option(&request->running, option, err);
	}
}

static int parse(struct request *request, int count, char **arguments)
{
	static const struct option long_options[] = {
		{ "check", no_argument, NULL, OPTION_CHECK },
		SLOW_WATCH_OPTION,
		ALLOW_SECCOMP_OPTION,
		FORMAT_OPTIONS,
		{ "prometheus", required_argument, NULL, OPTION_PROMETHEUS },
		{ "interval", required_argument, NULL, OPTION_INTERVAL },
		{ "listen", required_argument, NULL, OPTION_LISTEN },
		{ "ldd", no_argument, NULL, 'd' },
		HELP_OPTION,
		{ 0 }
	};
	static const struct syntax syntax = { .usage = usage,
					      .letters = "-:e:c:p:x:o:T:G:D:I:d:gh",
					      .long_options = long_options,
					      .takes_negative_numbers = true,
					      .take = take_option };
	int status = parse_options(&syntax, request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (optind == count && request->words_taken < count)
		return print_misuse("run", "a command must follow --");
	if (optind < count) {
		request->running.run.command = arguments + optind;
		request->targets++;
	}
	if (request->targets > 1)
		return print_misuse("run", "give only one of -- COMMAND, -c, -p and -x");
	struct metrics_settings *metrics = &request->metrics;
	if (metrics->interval_ns && !metrics->path)
		return print_misuse("run", "--interval is for --prometheus FILE");
	metrics->interval_ns = metrics->interval_ns ?: 10 * NS_PER_SECOND;
	request->running.run.metrics = metrics->path || metrics->address ? metrics : NULL;
	request->running.script.exports_globals =
		request->running.run.is_json || request->running.run.metrics;
	return KEEP_GOING;
}

// The compiler states the limit on a script's size; this one only keeps an endless file from being read.
static char *read_script(struct script_options *script, struct error *err)
{
	const char *path = script->arguments.items[0];
	vector_remove(&script->arguments, 0);
	bool is_input = strcmp(path, "-") == 0;
	scoped_fd fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	char *text = file_read(fd, READ_AT_MOST, &script->length);
	if (!text) {
		fail_os(err, "cannot read the script %s", path);
		return NULL;
	}
	script->name = is_input ? script->name : path;
	script->text = text;
	return text;
}

// What is more than words is left to the shell, as stap does.
static int run_command_line(struct request *request)
{
	wordexp_t words;
	int outcome = wordexp(request->command_line, &words, WRDE_NOCMD);
	char *const by_shell[] = { "/bin/sh", "-c", (char *)request->command_line, NULL };
	bool is_words = outcome == 0 && words.we_wordc && !strchr(words.we_wordv[0], '=');
	request->running.run.command = is_words ? words.we_wordv : by_shell;
	int status = outcome == 0 && words.we_wordc == 0 ? print_misuse("run", "-c needs a command")
							 : run_script(&request->running.run);
	request->running.run.command = NULL;
	if (outcome == 0)
		wordfree(&words);
	return status;
}

static int read_and_run(struct request *request)
{
	struct error err;
	if (!request->running.script.text && request->running.script.arguments.count == 0)
		return print_misuse("run", "give a script, as a file or with -e");
	bool is_file = !request->running.script.text;
	scoped_memory char *file_text = is_file ? read_script(&request->running.script, &err) : NULL;
	if (is_file && !file_text)
		return print_error(&err);
	if (!is_file)
		request->running.script.length = strlen(request->running.script.text);
	return request->command_line ? run_command_line(request) : run_script(&request->running.run);
}

int command_run(int count, char **arguments)
{
	struct request request = { .running.script.name = "<input>", .words = arguments, .words_taken = 1 };
	running_begin(&request.running);
	int status = parse(&request, count, arguments);
	if (status == KEEP_GOING)
		status = read_and_run(&request);
	running_free(&request.running);
	return status;
}
