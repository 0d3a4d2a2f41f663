#include "cli/reading.h"

static const char usage[] =
	"usage: stylet replay [OPTION...] [FILE]\n"
	"\n"
	"Lists a trace's calls in order, indented and with their durations, thread after thread.\n"
	"\n"
	"example: stylet replay -f parse --depth 3 | less\n"
	"\n"
	"  -o, --output FILE        instead of standard output\n";

int command_replay(int count, char **arguments)
{
	static const struct option long_options[] = { READING_OPTIONS, { 0 } };
	scoped_reading reading = { .command = "replay", .usage = usage };
	for (int option; (option = getopt_long(count, arguments, READING_LETTERS, long_options, NULL)) != -1;)
		if (!reading_take_option(&reading, option, arguments))
			return reading.status;
	if (!reading_open(&reading, count, arguments) || !reading_open_output(&reading))
		return reading.status;
	struct error err;
	return reading_finish(&reading, replay_write(&reading.parts[0], reading.output.file, &err), &err);
}
