#include "cli/short_command.h"

#include "base/embedded.h"

#include <getopt.h>
#include <string.h>

enum { OPTION_SCRIPT = 256, OPTION_ALLOW_SECCOMP, OPTION_SLOW_WATCH };

static void free_vectors(struct short_command *command)
{
	vector_free(&command->functions);
	vector_free(&command->script.arguments);
	vector_free(&command->script.assignments);
	vector_free(&command->script.limits);
}

// The files of cli/scripts.
extern const struct embedded_file shipped_scripts[];

static bool find_script(struct short_command *command)
{
	size_t length = strlen(command->name);
	for (const struct embedded_file *script = shipped_scripts; script->name; script++) {
		if (strncmp(script->name, command->name, length) != 0 ||
		    strcmp(script->name + length, ".stp") != 0)
			continue;
		command->script.name = script->name;
		command->script.is_built_in = true;
		command->script.text = script->text;
		command->script.length = strlen(script->text);
		return true;
	}
	return false;
}

static bool take_option(struct short_command *command, int option, struct error *err)
{
	switch (option) {
	case 1:
		vector_push(&command->functions, optarg);
		return command->takes_functions ||
		       fail(err, "unexpected '%s'; a command goes after --", optarg);
	case 'm':
		if (command->module)
			return fail(err, "-m is given twice; it takes a glob");
		command->module = optarg;
		return true;
	case 'p':
		return parse_pid(optarg, &command->run.pid, err);
	case 'o':
		command->run.output_path = optarg;
		return true;
	case 'T':
		return parse_seconds(optarg, &command->run.time_limit_ns, err);
	case 'G':
		vector_push(&command->script.assignments, optarg);
		return true;
	case 'D':
		vector_push(&command->script.limits, optarg);
		return true;
	case OPTION_FORMAT:
	case OPTION_JSON:
		return parse_format(option, optarg, &command->is_json, err);
	case OPTION_SLOW_WATCH:
		command->script.watches_pages = true;
		return command->watches || fail(err, "--slow-watch is for `stylet watch` and `stylet run`");
	default:
		return command->run.allow_seccomp = true;
	}
}

static int parse(struct short_command *command, int count, char **arguments)
{
	static const struct option long_options[] = { { "script", no_argument, NULL, OPTION_SCRIPT },
						      { "allow-seccomp", no_argument, NULL,
							OPTION_ALLOW_SECCOMP },
						      { "slow-watch", no_argument, NULL, OPTION_SLOW_WATCH },
						      FORMAT_OPTIONS,
						      { "help", no_argument, NULL, 'h' },
						      { 0 } };
	const char *letters = command->takes_functions ? "-:m:p:o:T:G:D:h" : "-:p:o:T:G:D:h";
	struct error err;
	if (!find_script(command))
		return print_misuse("", "this build has no script for `%s`", command->name);
	for (int option; (option = getopt_long(count, arguments, letters, long_options, NULL)) != -1;) {
		if (option == 'h' || option == OPTION_SCRIPT) {
			fputs(option == 'h' ? command->usage : command->script.text, stdout);
			return finish_printing();
		}
		if (option == '?' || option == ':')
			return print_bad_option(command->name, option, arguments);
		if (!take_option(command, option, &err))
			return print_misuse(command->name, "%s", err.message);
	}
	command->run.command = optind < count ? arguments + optind : NULL;
	if (command->takes_functions && !command->functions.count)
		return print_misuse(command->name, command->watches ? "name a variable or a condition"
								    : "name at least one function");
	if (!command->run.command == !command->run.pid)
		return print_misuse(command->name, "give either a command after --, or -p PID");
	if (command->is_json)
		vector_push(&command->script.assignments, "json=1");
	return SHORT_COMMAND_READY;
}

int short_command_parse(struct short_command *command, int count, char **arguments)
{
	clock_begin(&command->clock);
	command->run = (struct run_options){ .source = &command->script,
					     .clock = &command->clock,
					     .warn = print_line,
					     .inform = print_on_terminal,
					     .complain = print_lines };
	int status = parse(command, count, arguments);
	if (status != SHORT_COMMAND_READY)
		free_vectors(command);
	return status;
}

int short_command_run(struct short_command *command)
{
	int status = run_script(&command->run);
	free_vectors(command);
	return status;
}

char *script_escaped(const char *text)
{
	char *copy = allocate(4 * strlen(text) + 1, 1), *end = copy;
	for (; *text; text++)
		end += snprintf(end, sizeof("\\000"), strchr("\"\\\n\r", *text) ? "\\%03o" : "%c", *text);
	return copy;
}
