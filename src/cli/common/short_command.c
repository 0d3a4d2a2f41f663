#include "cli/common/short_command.h"

#include <string.h>

#include "base/embedded.h"

enum { OPTION_SCRIPT = OPTION_AFTER_RUNNING };

// The files of cli/scripts.
extern const struct embedded_file shipped_scripts[];

static bool find_script(struct short_command *command)
{
	size_t length = strlen(command->name);
	for (const struct embedded_file *script = shipped_scripts; script->name; script++) {
		if (strncmp(script->name, command->name, length) != 0 ||
		    strcmp(script->name + length, ".stp") != 0)
			continue;
		command->running.script.name = script->name;
		command->running.script.is_built_in = true;
		command->running.script.text = script->text;
		command->running.script.length = strlen(script->text);
		return true;
	}
	return false;
}

static bool take_option(void *user, int option, struct error *err)
{
	struct short_command *command = user;
	switch (option) {
	case OPTION_WORD:
		vector_push(&command->functions, optarg);
		return command->takes_functions ||
		       fail(err, "unexpected '%s'; a command goes after --", optarg);
	case 'm':
		if (command->module)
			return fail(err, "-m is given twice; it takes a glob");
		command->module = optarg;
		return true;
	case OPTION_FORMAT:
	case OPTION_JSON:
		return parse_format(option, optarg, &command->is_json, err);
	case OPTION_SCRIPT:
		return command->prints_script = true;
	default:
		if (option == OPTION_SLOW_WATCH && !command->watches)
			return fail(err, "--slow-watch is for `stylet watch` and `stylet run`");
		return running_take_option(&command->running, option, err);
	}
}

static int parse(struct short_command *command, int count, char **arguments)
{
	static const struct option long_options[] = { { "script", no_argument, NULL, OPTION_SCRIPT },
						      ALLOW_SECCOMP_OPTION,
						      SLOW_WATCH_OPTION,
						      FORMAT_OPTIONS,
						      HELP_OPTION,
						      { 0 } };
	struct syntax syntax = { .usage = command->usage,
				 .letters = command->takes_functions ? "-:m:p:o:T:G:D:h" : "-:p:o:T:G:D:h",
				 .long_options = long_options,
				 .take = take_option };
	struct error err;
	if (!find_script(command))
		return print_misuse("", "this build has no script for `%s`", command->name);
	int status = parse_options(&syntax, command, count, arguments);
	if (status != KEEP_GOING)
		return status;
	if (command->prints_script) {
		fputs(command->running.script.text, stdout);
		return finish_printing();
	}
	if (command->takes_functions && !command->functions.count)
		return print_misuse(command->name, command->watches ? "name a variable or a condition"
								    : "name at least one function");
	if (!running_take_command(&command->running, count, arguments, &err))
		return print_misuse(command->name, "%s", err.message);
	if (command->is_json)
		vector_push(&command->running.script.assignments, "json=1");
	return KEEP_GOING;
}

static void free_vectors(struct short_command *command)
{
	vector_free(&command->functions);
	running_free(&command->running);
}

int short_command_parse(struct short_command *command, int count, char **arguments)
{
	running_begin(&command->running);
	int status = parse(command, count, arguments);
	if (status != KEEP_GOING)
		free_vectors(command);
	return status;
}

int short_command_run(struct short_command *command)
{
	int status = run_script(&command->running.run);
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
