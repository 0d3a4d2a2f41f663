#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "frontends/hosted.h"

static const char usage[] =
	"usage: stylet nudge PID [--client ID] ARGUMENT\n"
	"\n"
	"Runs a client's nudge event with the argument, and waits until it has run. The client's id is 0\n"
	"by default. Numbers are decimal, or hexadecimal after 0x.\n"
	"\n"
	"example: stylet nudge 1234 --client 0 5\n";

enum { OPTION_CLIENT = 256 };

static bool parse_number(const char *text, uint64_t most, uint64_t *value_ret, struct error *err)
{
	char *end;
	errno = 0;
	*value_ret = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return (isdigit((unsigned char)*text) && !*end && errno == 0 && *value_ret <= most) ||
	       fail(err, "\"%s\" is not a number from 0 to %#lx", text, most);
}

static bool take_client(void *client, int option, struct error *err)
{
	(void)option;
	return parse_number(optarg, UINT32_MAX, client, err);
}

int command_nudge(int count, char **arguments)
{
	static const struct option options[] = { { "client", required_argument, NULL, OPTION_CLIENT },
						 HELP_OPTION,
						 { 0 } };
	static const struct syntax syntax = {
		.usage = usage, .letters = ":h", .long_options = options, .take = take_client
	};
	uint64_t client = 0, argument;
	struct error err;
	int status = parse_options(&syntax, &client, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (count - optind != 2)
		return print_misuse("nudge", "give a process id and an argument");
	pid_t pid;
	if (!parse_pid(arguments[optind], &pid, &err) ||
	    !parse_number(arguments[optind + 1], UINT64_MAX, &argument, &err) ||
	    !nudge_process(pid, (uint32_t)client, argument, 0, &err))
		return print_error(&err);
	return 0;
}
