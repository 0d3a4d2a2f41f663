#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "cli/cli.h"
#include "control/attach.h"

static const char usage[] =
	"usage: stylet ps\n"
	"\n"
	"Lists the probed processes that you may trace, each with the Stylet that probes it.\n"
	"Where that has gone, `stylet detach PID` takes out what it left.\n";

static void print_process(pid_t pid)
{
	struct probing probing;
	struct process_status status;
	struct error ignored;
	if (!probing_of(pid, &probing, &ignored) || !probing.is_probed || !proc_status(pid, &status))
		return;
	scoped_memory char *name = text_printable(status.name, "");
	scoped_memory char *controller =
		probing.controller ? text_format("%d", probing.controller) : text_copy("gone");
	printf("%7d %7s %s\n", pid, controller, name);
}

int command_ps(int count, char **arguments)
{
	if (count > 1 && strcmp(arguments[1], "--help") != 0)
		return print_misuse("ps", "ps takes no arguments");
	if (count > 1) {
		fputs(usage, stdout);
		return finish_printing();
	}
	pid_list processes = { 0 };
	struct error err;
	if (!proc_processes(&processes) && !fail_os(&err, "cannot read /proc"))
		return print_error(&err);
	printf("%7s %7s %s\n", "PID", "STYLET", "COMMAND");
	vector_each(pid, &processes)
		print_process(*pid);
	vector_free(&processes);
	return finish_printing();
}
