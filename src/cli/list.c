#include "control/list.h"

#include <string.h>

#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"

static const char usage[] =
	"usage: stylet list [--variables] PROBE-POINT [-p PID]\n"
	"\n"
	"Shows each place that the point matches, and says which are skipped or slow.\n"
	"With -p it looks in the modules that the process has loaded.\n"
	"With --variables it adds the names and types of the variables that can be read there.\n"
	"\n"
	"  -p PID             look in a running process\n"
	"  --variables        add the variables\n" FORMAT_USAGE "\n"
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

// From "$NAME:TYPE $NAME:TYPE", where a type may have spaces.
static void print_variables_as_json(struct json *json, const char *text)
{
	json_begin_array(json, "variables");
	for (const char *end; *text; text = end + (*end != '\0')) {
		end = strstr(text, " $") ?: strchr(text, '\0');
		const char *colon = memchr(text, ':', (size_t)(end - text)) ?: end,
			   *type = colon + (colon < end);
		json_begin_object(json, NULL);
		json_bytes(json, "name", text, (size_t)(colon - text));
		json_bytes(json, "type", type, (size_t)(end - type));
		json_end_object(json);
	}
	json_end_array(json);
}

static void print_site_as_json(void *user, const struct listed_site *site)
{
	struct json *json = user;
	json_begin_object(json, NULL);
	json_text(json, "point", site->point);
	json_text(json, "skipped", site->skipped);
	json_text(json, "slow", site->slow);
	json_flag(json, "ifunc", site->is_ifunc);
	if (site->variables)
		print_variables_as_json(json, site->variables);
	json_end_object(json);
}

struct request {
	struct list_request list;
	bool is_json;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	if (option == 'L')
		return request->list.with_variables = true;
	return is_format_option(option) ? parse_format(option, optarg, &request->is_json, err)
					: parse_pid(optarg, &request->list.pid, err);
}

int command_list(int count, char **arguments)
{
	static const struct option long_options[] = {
		{ "variables", no_argument, NULL, 'L' }, FORMAT_OPTIONS, HELP_OPTION, { 0 }
	};
	static const struct syntax syntax = {
		.usage = usage, .letters = ":p:x:h", .long_options = long_options, .take = take_option
	};
	struct request request = { .list.warn = print_line };
	struct error err;
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (optind != count - 1)
		return print_misuse("list", "give one probe point, in quotes");
	request.list.point = arguments[optind];
	struct json json = { .out = stdout };
	return list_sites(&request.list, request.is_json ? print_site_as_json : print_site, &json, &err)
		       ? finish_printing()
		       : print_error(&err);
}
