#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"

static const struct {
	const char *name;
	int (*run)(int count, char **arguments);
	const char *summary;
} commands[] = {
	{ "run", command_run, "run a script against a command or a process" },
	{ "list", command_list, "show the functions that a probe point matches" },
	{ "trace", command_trace, "print each call of some functions, with its arguments and result" },
	{ "latency", command_latency, "show how long some functions take" },
	{ "watch", command_watch, "print who changes a variable, or makes a condition true" },
	{ "leaks", command_leaks, "show the memory that is not freed, by call stack" },
	{ "info", command_info, "say what a trace holds, and what is missing from it" },
	{ "record", command_record, "record every call of a command or a process" },
	{ "profile", command_profile, "sample the call stacks of a command or a process" },
	{ "report", command_report, "show where a trace's time went" },
	{ "replay", command_replay, "list a trace's calls in order" },
	{ "export", command_export, "convert a trace for another tool" },
	{ "service", command_service, "run a trace service for programs that write their own records" },
	{ "exec", command_exec, "run a C client inside a command or a process" },
	{ "nudge", command_nudge, "send a number to a C client" },
	{ "ps", command_ps, "list the processes that are probed" },
	{ "detach", command_detach, "take the probes out of a process" },
	{ "doctor", command_doctor, "say what this machine allows, and what to do about the rest" },
};

static void print_usage(FILE *to)
{
	fputs("Stylet looks inside unmodified programs while they run.\n\nusage: stylet COMMAND "
	      "[ARGUMENT...]\n\n",
	      to);
	for (size_t i = 0; i < COUNT(commands); i++)
		fprintf(to, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\n`stylet COMMAND --help` says more.\n", to);
}

int main(int count, char **arguments)
{
	reserve_standard_descriptors();
	if (count < 2) {
		print_usage(stderr);
		return EXIT_OWN_FAILURE;
	}
	const char *name = arguments[1];
	if (strcmp(name, "help") == 0 && count > 2) {
		name = arguments[1] = arguments[2];
		arguments[2] = "--help";
	}
	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
		print_usage(stdout);
		return finish_printing();
	}
	if (strcmp(name, "--version") == 0) {
		puts("stylet " STYLET_VERSION);
		return finish_printing();
	}
	struct suggestion near = { .wanted = name };
	for (size_t i = 0; i < COUNT(commands); i++) {
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].run(count - 1, arguments + 1);
		suggestion_offer(&near, commands[i].name);
	}
	return near.best ? print_misuse("", "there is no command `%s`; did you mean `%s`?", name, near.best)
			 : print_misuse("", "there is no command `%s`", name);
}
