// The flags of drrun, drconfig and drinject.
#pragma once

#include <stdbool.h>

enum command { DRRUN = 1, DRCONFIG = 2, DRINJECT = 4 };

// Each is NULL unless its flag was given, and then points at the words after that.
struct flags {
	char **help, **version, **verbose, **quiet, **nocheck, **debug, **bits_32, **root, **logdir,
		**use_dll;
	char **tool_dir, **use_alt_dll, **ops, **client;
	char **seconds, **minutes, **hours, **killpg, **no_wait, **pidfile, **exit0, **stats, **mem,
		**no_inject;
	char **attach, **no_effect;
	char **reg, **unreg, **isreg, **norun, **global, **detach, **nudge, **nudge_pid, **nudge_all,
		**nudge_timeout;
};

// If the first word is a flag, notes it and returns how many words it takes up; else 0. Quits on a flag of
// another command or platform.
int flag_read(struct flags *flags, enum command command, char **words);
void flags_print(enum command command);
