#include "control/list.h"

#include <getopt.h>

#include "base/scoped.h"
#include "base/text.h"
#include "cli/cli.h"

static const char usage[] =
	"usage: stylet list [--variables] PROBE-POINT [-p PID]\n"
	"\n"
	"Shows each place that the point matches, and says which are skipped or slow.\n"
	"With -p it looks in the modules that the process has loaded.\n"
	"With --variables it adds the names and types of the variables that can be read there.\n"
	"\n"
	"example: stylet list 'process(\"libc.so.6\").function(\"*alloc\").return'\n";

static void print_site(void *user, const struct listed_site *site)
{
	(void)user;
	bool has_variables = site->variables && *site->variables;
	scoped_memory char *line = text_format("%s%s%s", site->point, has_variables ? " " : "",
					       has_variables ? site->variables : "");
	scoped_memory char *printable = text_printable(line, "");
	if (site->skipped || site->slow)
		printf("%s  # %s: %s\n", printable, site->skipped ? "skipped" : "slow",
		       site->skipped ? site->skipped : site->slow);
	else
		printf("%s%s\n", printable,
		       site->is_ifunc ? "  # IFUNC: stands for the function that its resolver chooses" : "");
}

int command_list(int count, char **arguments)
{
	static const struct option long_options[] = { { "variables", no_argument, NULL, 'L' },
						      { "help", no_argument, NULL, 'h' },
						      { 0 } };
	struct error err;
	struct list_request request = { 0 };
	for (int option; (option = getopt_long(count, arguments, ":p:x:h", long_options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return finish_printing();
		}
		if (option == '?' || option == ':')
			return print_bad_option("list", option, arguments);
		if (option == 'L')
			request.with_variables = true;
		else if (!parse_pid(optarg, &request.pid, &err))
			return print_error(&err);
	}
	if (optind != count - 1)
		return print_misuse("list", "give one probe point, in quotes");
	request.point = arguments[optind];
	return list_sites(&request, print_site, NULL, &err) ? finish_printing() : print_error(&err);
}
