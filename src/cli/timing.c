// `stylet trace` and `stylet latency`: scripts whose $1 is the return points of some functions.
#include <string.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/short_command.h"

#define FUNCTION_OPTIONS                                                                       \
	"A FUNCTION may be a glob.\n"                                                          \
	"\n"                                                                                   \
	"  -m MODULE          look only in this program or library: a path, a glob or a base " \
	"name\n" SHORT_COMMAND_OPTIONS "\n"

static const char trace_usage[] =
	"usage: stylet trace [OPTION...] FUNCTION... (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Prints a line for each call when it returns: the thread, the arguments as they were at entry, the\n"
	"result and the duration. Without debug information it shows registers. " FUNCTION_OPTIONS
	"example: stylet trace -m libc.so.6 fopen -- sha256sum /etc/os-release\n";

static const char latency_usage[] =
	"usage: stylet latency [OPTION...] FUNCTION... (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Shows how long each function takes: the count, the median, the 99th percentile, the maximum and a\n"
	"histogram. On a terminal it is drawn afresh every second. " FUNCTION_OPTIONS
	"example: stylet latency -m libc.so.6 read write -- wc /etc/passwd\n";

static char *return_points(const struct short_command *command)
{
	scoped_memory char *module = script_escaped(command->module ?: "*");
	char *points = text_copy("");
	vector_each(function, &command->functions) {
		scoped_memory char *name = script_escaped(*function);
		scoped_memory char *earlier = points;
		points = text_format("%s%sprocess(\"%s\").function(\"%s\").return", earlier,
				     *earlier ? ", " : "", module, name);
	}
	return points;
}

static int run_on_functions(struct short_command *command)
{
	scoped_memory char *points = return_points(command);
	vector_push(&command->running.script.arguments, points);
	return short_command_run(command);
}

// Each default goes first, so that the user's own -D or -G replaces it.
int command_trace(int count, char **arguments)
{
	struct short_command command = { .name = "trace", .usage = trace_usage, .takes_functions = true };
	vector_push(&command.running.script.limits, "MAXSTRINGLEN=4096");
	int status = short_command_parse(&command, count, arguments);
	return status == KEEP_GOING ? run_on_functions(&command) : status;
}

int command_latency(int count, char **arguments)
{
	struct short_command command = { .name = "latency", .usage = latency_usage, .takes_functions = true };
	vector_push(&command.running.script.assignments, "live=0");
	int status = short_command_parse(&command, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (!command.is_json && !command.running.run.output_path && isatty(STDOUT_FILENO))
		command.running.script.assignments.items[0] = "live=1";
	return run_on_functions(&command);
}
