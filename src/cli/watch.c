// `stylet watch`: a script whose $1 is the points of some variables and conditions.
#include <string.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/short_command.h"

static const char usage[] =
	"usage: stylet watch [OPTION...] (VARIABLE | 'CONDITION')... (-- COMMAND ARG... | -p PID)\n"
	"\n"
	"Prints each change of a variable, and each change after which a condition holds: the thread, the "
	"old\n"
	"and the new value, and a backtrace. A VARIABLE is as in count, state.level, table[3], *p or "
	"p->next.\n"
	"\n"
	"  -m MODULE          look in this library, and not in the program\n" SLOW_WATCH_USAGE
		SHORT_COMMAND_OPTIONS "\n"
	"example: stylet watch 'optind > 2' -- wc -l -w /etc/passwd\n";

// Outside subscripts and a file's name, only a condition has spaces or operators other than `->`.
static bool is_condition(const char *text)
{
	int depth = 0;
	for (const char *at = text + strspn(text, "*"); *at && (*at != '@' || at == text); at++) {
		depth += (*at == '[') - (*at == ']');
		if (strncmp(at, "->", 2) == 0)
			at++;
		else if (!depth && strchr(" \t()<>=!&|^~+-*/%?", *at))
			return true;
	}
	return false;
}

static char *point_for(const char *module, const char *watched)
{
	scoped_memory char *file = script_escaped(module ?: "");
	scoped_memory char *process = module ? text_format("process(\"%s\")", file) : text_copy("process");
	scoped_memory char *name = script_escaped(watched);
	if (is_condition(watched))
		return text_format("%s.condition(%s)", process, watched);
	return text_format(strncmp(watched, "0x", 2) == 0 ? "%s.variable(%s).write"
							  : "%s.variable(\"%s\").write",
			   process, name);
}

int command_watch(int count, char **arguments)
{
	struct short_command command = {
		.name = "watch", .usage = usage, .takes_functions = true, .watches = true
	};
	vector_push(&command.running.script.limits, "MAXSTRINGLEN=4096");
	int status = short_command_parse(&command, count, arguments);
	if (status != KEEP_GOING)
		return status;
	scoped_memory char *points = text_copy("");
	vector_each(watched, &command.functions) {
		scoped_memory char *earlier = points;
		scoped_memory char *point = point_for(command.module, *watched);
		points = text_format("%s%s%s", earlier, *earlier ? ", " : "", point);
	}
	vector_push(&command.running.script.arguments, points);
	return short_command_run(&command);
}
