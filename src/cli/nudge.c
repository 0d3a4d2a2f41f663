#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <strings.h>

#include "cli/cli.h"
#include "frontends/hosted.h"

static const char usage[] =
	"usage: stylet nudge PID [--client ID] ARGUMENT\n"
	"\n"
	"Runs a client's nudge event with the argument, and waits until it has run. The client's id is 0\n"
	"by default. Numbers are decimal, or hexadecimal after 0x.\n"
	"\n"
	"example: stylet nudge 1234 --client 0 5\n";

static bool parse_number(const char *text, uint64_t most, uint64_t *value_ret, struct error *err)
{
	char *end;
	errno = 0;
	*value_ret = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return (isdigit((unsigned char)*text) && !*end && errno == 0 && *value_ret <= most) ||
	       fail(err, "\"%s\" is not a number from 0 to %#lx", text, most);
}

int command_nudge(int count, char **arguments)
{
	enum { CLIENT = 256, HELP };
	static const struct option options[] = { { "client", required_argument, NULL, CLIENT },
						 { "help", no_argument, NULL, HELP },
						 { 0 } };
	uint64_t client = 0, argument;
	struct error err;
	for (int option; (option = getopt_long(count, arguments, ":", options, NULL)) != -1;) {
		if (option == HELP) {
			fputs(usage, stdout);
			return finish_printing();
		}
		if (option != CLIENT)
			return print_bad_option("nudge", option, arguments);
		if (!parse_number(optarg, UINT32_MAX, &client, &err))
			return print_error(&err);
	}
	if (count - optind != 2)
		return print_misuse("nudge", "give a process id and an argument");
	pid_t pid;
	if (!parse_pid(arguments[optind], &pid, &err) ||
	    !parse_number(arguments[optind + 1], UINT64_MAX, &argument, &err) ||
	    !nudge_process(pid, (uint32_t)client, argument, 0, &err))
		return print_error(&err);
	return 0;
}
