#include "cli/commands.h"
#include "cli/common/reading.h"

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

struct request {
	struct reading *reading;
	bool is_json;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	return is_format_option(option) ? parse_format(option, optarg, &request->is_json, err)
					: reading_take_option(request->reading, option, err);
}

int command_replay(int count, char **arguments)
{
	static const struct option long_options[] = { READING_OPTIONS, FORMAT_OPTIONS, { 0 } };
	static const struct syntax syntax = { .usage = usage,
					      .letters = READING_LETTERS,
					      .long_options = long_options,
					      .more_usage = choice_usage,
					      .take = take_option };
	scoped_reading reading = { .command = "replay" };
	struct request request = { .reading = &reading };
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (!reading_open(&reading, count, arguments) || !reading_open_output(&reading))
		return reading.status;
	struct error err;
	bool is_written = (request.is_json ? replay_write_json : replay_write)(&reading.parts[0],
									       reading.output.file, &err);
	return reading_finish(&reading, is_written, &err);
}
