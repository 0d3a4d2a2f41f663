#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "cli/cli.h"
#include "control/attach.h"
#include "frontends/supervise.h"

static const char usage[] =
	"usage: stylet ps\n"
	"\n"
	"Lists the probed processes that you may trace, each with the Stylet that probes it.\n"
	"Where that has gone, `stylet detach PID` takes out what it left.\n"
	"A process with C clients needs no Stylet; its engine and clients follow its name.\n"
	"\n"
	"example: stylet ps\n";

static bool print_hosted(pid_t pid)
{
	struct host_facts facts;
	struct process_status status;
	if (!host_describe(pid, &facts) || !proc_status(pid, &status))
		return false;
	scoped_memory char *text = text_format("%s (%s: %s)", status.name, facts.engine,
					       *facts.clients ? facts.clients : "no client");
	scoped_memory char *printable = text_printable(text, "");
	scoped_memory char *controller =
		supervised_by(status.parent) == pid ? text_format("%d", status.parent) : text_copy("-");
	printf("%7d %7s %s\n", pid, controller, printable);
	return true;
}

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
		if (!print_hosted(*pid))
			print_process(*pid);
	vector_free(&processes);
	return finish_printing();
}
