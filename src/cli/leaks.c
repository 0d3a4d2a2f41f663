#include "cli/commands.h"
#include "cli/common/short_command.h"

static const char usage[] =
	"usage: stylet leaks [OPTION...] (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Lists the memory that was allocated during the run and not freed, by call stack, largest first.\n"
	"\n" SHORT_COMMAND_OPTIONS "\n"
	"example: stylet leaks -- ls /\n";

int command_leaks(int count, char **arguments)
{
	struct short_command command = { .name = "leaks", .usage = usage };
	int status = short_command_parse(&command, count, arguments);
	return status == KEEP_GOING ? short_command_run(&command) : status;
}
