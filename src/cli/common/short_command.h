// What the commands that run a shipped script share: -o, -T, -p, --, --script, and the run itself.
#pragma once

#include "cli/common/running.h"

// For the end of a command's usage.
#define SHORT_COMMAND_OPTIONS                                              \
	"  -- COMMAND ARG...  launch a program, and follow its children\n" \
	"  -p PID             attach to a running process\n"               \
	"  -o FILE            write the output there\n" FORMAT_USAGE       \
	"  -T SECONDS         end the run after this long\n"               \
	"  -G NAME=VALUE      set one of the script's globals\n"           \
	"  -D LIMIT=N         set a limit, as for `stylet run`\n"          \
	"  --script           print the script that does the work, and exit\n"

struct short_command {
	// Set by the command.
	const char *name; // its script is NAME.stp
	const char *usage;
	bool takes_functions; // -m MODULE, and one FUNCTION or more
	bool watches;         // those are variables and conditions instead

	// Set by short_command_parse().
	const char *module; // or NULL
	bool is_json;       // the script's global `json` is set
	VECTOR(const char *) functions;
	bool prints_script;
	struct running running; // the command may add arguments and assignments to its script
};

// Returns KEEP_GOING, or else the status to exit with, and then nothing is left to free.
int short_command_parse(struct short_command *command, int count, char **arguments);
// Runs the script, frees the command's vectors, and returns the status to exit with.
int short_command_run(struct short_command *command);
// As it is written between quotes in a script; to be freed.
char *script_escaped(const char *text);
