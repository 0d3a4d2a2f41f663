#include "control/list.h"

#include <getopt.h>

#include "base/scoped.h"
#include "base/text.h"
#include "cli/cli.h"

static const char usage[] =
	"usage: stylet list PROBE-POINT [-p PID]\n"
	"\n"
	"Shows each function that the point matches, and says which are skipped or slow.\n"
	"With -p it looks in the modules that the process has loaded.\n"
	"\n"
	"example: stylet list 'process(\"libc.so.6\").function(\"*alloc\").return'\n";

static void print_site(void *user, const struct listed_site *site)
{
	(void)user;
	scoped_memory char *point =
		text_format("process(\"%s\").function(\"%s\")%s", site->module, site->function, site->suffix);
	scoped_memory char *printable = text_printable(point, "");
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
	pid_t pid = 0;
	for (int option; (option = getopt_long(count, arguments, ":p:x:h", long_options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return finish_printing();
		}
		if (option == 'L')
			return print_misuse("list",
					    "--variables needs debug information, which is not supported");
		if (option == '?' || option == ':')
			return print_bad_option("list", option, arguments);
		if (!parse_pid(optarg, &pid, &err))
			return print_error(&err);
	}
	if (optind != count - 1)
		return print_misuse("list", "give one probe point, in quotes");
	struct script script;
	if (!script_compile_point(&script, arguments[optind], &err))
		return print_error(&err);
	bool ok = list_sites(&script, pid, print_site, NULL, &err);
	script_free(&script);
	return ok ? finish_printing() : print_error(&err);
}
