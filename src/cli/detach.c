#include <string.h>

#include "cli/cli.h"
#include "control/attach.h"

static const char usage[] =
	"usage: stylet detach PID\n"
	"\n"
	"Puts the process back as it was. A run that is still probing it ends, as on Ctrl-C.\n";

int command_detach(int count, char **arguments)
{
	if (count != 2)
		return print_misuse("detach", "give one process id");
	if (strcmp(arguments[1], "--help") == 0) {
		fputs(usage, stdout);
		return finish_printing();
	}
	pid_t pid;
	struct error err;
	return parse_pid(arguments[1], &pid, &err) && detach_process(pid, &err) ? 0 : print_error(&err);
}
