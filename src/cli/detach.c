#include <string.h>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "control/attach.h"
#include "frontends/hosted.h"

static const char usage[] =
	"usage: stylet detach PID\n"
	"\n"
	"Puts the process back as it was. A run that is still probing it ends, as on Ctrl-C.\n"
	"C clients get their exit events.\n"
	"\n"
	"example: stylet detach 1234\n";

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
	if (!parse_pid(arguments[1], &pid, &err))
		return print_error(&err);
	pid_t hosted;
	bool is_done =
		hosted_find(pid, &hosted, &err) ? host_detach(hosted, &err) : detach_process(pid, &err);
	return is_done ? 0 : print_error(&err);
}
