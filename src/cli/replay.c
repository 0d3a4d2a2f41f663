#include "cli/reading.h"

static const char usage[] =
	"usage: stylet replay [OPTION...] [FILE]\n"
	"\n"
	"Lists a trace's calls in order, indented and with their durations, thread after thread.\n"
	"\n"
	"example: stylet replay -f setlocale --depth 2\n"
	"\n"
	"      --format FORMAT      text (the default), or json for an object at each entry and exit\n"
	"      --json               short for --format json\n"
	"  -o, --output FILE        instead of standard output\n";

int command_replay(int count, char **arguments)
{
	static const struct option long_options[] = { READING_OPTIONS, FORMAT_OPTIONS, { 0 } };
	scoped_reading reading = { .command = "replay", .usage = usage };
	struct error err;
	bool is_json = false;
	for (int option;
	     (option = getopt_long(count, arguments, READING_LETTERS, long_options, NULL)) != -1;) {
		if (!is_format_option(option) && !reading_take_option(&reading, option, arguments))
			return reading.status;
		if (is_format_option(option) && !parse_format(option, optarg, &is_json, &err))
			return print_misuse("replay", "%s", err.message);
	}
	if (!reading_open(&reading, count, arguments) || !reading_open_output(&reading))
		return reading.status;
	bool is_written =
		(is_json ? replay_write_json : replay_write)(&reading.parts[0], reading.output.file, &err);
	return reading_finish(&reading, is_written, &err);
}
