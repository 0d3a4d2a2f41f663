#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "control/attach.h"
#include "frontends/supervise.h"

static const char usage[] =
	"usage: stylet ps [--format FORMAT]\n"
	"\n"
	"Lists the probed processes that you may trace, each with the Stylet that probes it.\n"
	"Where that has gone, `stylet detach PID` takes out what it left.\n"
	"A process with C clients needs no Stylet; its engine and clients follow its name.\n"
	"\n" FORMAT_USAGE "\n"
	"example: stylet ps\n";

struct probed {
	pid_t pid, controller; // the second may be 0
	struct process_status status;
	bool is_hosted;
	struct host_facts host;
};

// False if the process is not probed.
static bool examine(pid_t pid, struct probed *probed)
{
	struct probing probing = { 0 };
	struct error ignored;
	*probed = (struct probed){ .pid = pid };
	probed->is_hosted = host_describe(pid, &probed->host);
	if (!probed->is_hosted && (!probing_of(pid, &probing, &ignored) || !probing.is_probed))
		return false;
	if (!proc_status(pid, &probed->status))
		return false;
	pid_t parent = probed->status.parent;
	probed->controller = probed->is_hosted && supervised_by(parent) == pid ? parent : probing.controller;
	return true;
}

static void print_text(const struct probed *probed)
{
	const struct host_facts *host = &probed->host;
	scoped_memory char *text = probed->is_hosted
					   ? text_format("%s (%s: %s)", probed->status.name, host->engine,
							 *host->clients ? host->clients : "no client")
					   : text_copy(probed->status.name);
	scoped_memory char *printable = text_printable(text, "");
	scoped_memory char *controller = probed->controller ? text_format("%d", probed->controller)
							    : text_copy(probed->is_hosted ? "-" : "gone");
	printf("%7d %7s %s\n", probed->pid, controller, printable);
}

static void print_json(const struct probed *probed)
{
	struct json json = { .out = stdout };
	json_begin_object(&json, NULL);
	json_integer(&json, "pid", probed->pid);
	json_text(&json, "command", probed->status.name);
	if (probed->controller)
		json_integer(&json, "stylet", probed->controller);
	else
		json_text(&json, "stylet", NULL);
	json_text(&json, "engine", probed->is_hosted ? probed->host.engine : NULL);
	json_text(&json, "clients", probed->is_hosted ? probed->host.clients : NULL);
	json_end_object(&json);
}

int command_ps(int count, char **arguments)
{
	bool is_json;
	int status = parse_format_only(usage, count, arguments, &is_json);
	if (status != KEEP_GOING)
		return status;
	pid_list processes = { 0 };
	struct error err;
	if (!proc_processes(&processes) && !fail_os(&err, "cannot read /proc"))
		return print_error(&err);
	if (!is_json)
		printf("%7s %7s %s\n", "PID", "STYLET", "COMMAND");
	struct probed probed;
	vector_each(pid, &processes)
		if (examine(*pid, &probed))
			(is_json ? print_json : print_text)(&probed);
	vector_free(&processes);
	return finish_printing();
}
