// The command line's -D and -G.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "protocol/backtrace.h"
#include "script/check/checker.h"

static bool read_number(const char *text, int64_t *number)
{
	char *end;
	errno = 0;
	*number = (int64_t)strtoull(text, &end, 0);
	return isdigit((unsigned char)text[*text == '-']) && !*end && !errno;
}

// Returns the value.
static const char *split_setting(struct compiler *compiler, const char *option, const char *setting,
				 struct name **name)
{
	const char *equals = strchr(setting, '=');
	if (!equals)
		compile_error(compiler, NO_PLACE, "%s %s: expected NAME=VALUE", option, setting);
	*name = intern(compiler, setting, (size_t)(equals - setting));
	return equals + 1;
}

static void apply_limit(struct compiler *compiler, const char *setting)
{
	struct limits *limits = &compiler->limits;
	const struct {
		const char *name;
		int64_t *value, least, most;
	} known[] = {
		{ "MAXACTION", &limits->target_actions, 1, INT64_MAX / 10 },
		{ "MAXBACKTRACE", &limits->backtrace_frames, 1, BACKTRACE_MOST_FRAMES },
		{ "MAXMAPENTRIES", &limits->array_rows, 1, MOST_ARRAY_ROWS },
		{ "MAXNESTING", &limits->nesting, 1, 2000 },
		{ "MAXSTRINGLEN", &limits->string_bytes, 2, STRING_MOST_BYTES },
	};
	struct name *name;
	const char *text = split_setting(compiler, "-D", setting, &name);
	size_t i = 0;
	while (i < COUNT(known) && strcmp(known[i].name, name->text) != 0)
		i++;
	if (i == COUNT(known))
		compile_error(compiler, NO_PLACE,
			      "-D %s: unknown limit; the limits are MAXACTION, MAXBACKTRACE, MAXMAPENTRIES, "
			      "MAXNESTING and "
			      "MAXSTRINGLEN",
			      name->text);
	int64_t value;
	if (!read_number(text, &value) || value < known[i].least || value > known[i].most)
		compile_error(compiler, NO_PLACE, "-D %s: expected a number from %" PRId64 " to %" PRId64,
			      setting, known[i].least, known[i].most);
	*known[i].value = value;
	if (known[i].value == &limits->target_actions) {
		limits->timer_actions = value;
		limits->other_actions = 10 * value;
	}
}

void apply_limits(struct compiler *compiler)
{
	compiler->limits = (struct limits){
		.string_bytes = 512,
		.array_rows = 65536,
		.nesting = 100,
		.backtrace_frames = 20,
		.target_actions = 1000000,
		.timer_actions = 5000000,
		.other_actions = 20000000,
	};
	vector_each(setting, &compiler->options->limits)
		apply_limit(compiler, *setting);
}

static void apply_assignment(struct compiler *compiler, const char *setting)
{
	struct name *name;
	const char *text = split_setting(compiler, "-G", setting, &name);
	struct variable *global = name->global[FROM_SCRIPT];
	if (!global) {
		struct suggestion suggestion = { .wanted = name->text };
		vector_each(other, &compiler->globals)
			if ((*other)->origin == FROM_SCRIPT)
				suggestion_offer(&suggestion, (*other)->name->text);
		compile_error(compiler, NO_PLACE, "-G %s: the script has no global '%s'%s", setting,
			      name->text, did_you_mean(compiler, &suggestion));
	}
	if (global->as_array || global->as_aggregate)
		compile_error(compiler, NO_PLACE, "-G %s: '%s' is %s; only an integer or a string can be set",
			      setting, name->text, global->as_array ? "an array" : "an aggregate");
	struct node *value = pool_new(compiler, struct node, .kind = NODE_NUMBER, .text = text);
	bool is_number = read_number(text, &value->number);
	type_default(&global->type, is_number ? TYPE_LONG : TYPE_STRING);
	if (type_kind(&global->type) == TYPE_STRING)
		value->kind = NODE_STRING;
	else if (!is_number)
		compile_error(compiler, NO_PLACE, "-G %s: '%s' is an integer", setting, name->text);
	global->initial = value;
}

void apply_assignments(struct compiler *compiler)
{
	vector_each(setting, &compiler->options->assignments)
		apply_assignment(compiler, *setting);
}
