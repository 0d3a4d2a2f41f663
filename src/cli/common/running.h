// What the commands that probe a program share: the target, and the options of a run and of its script.
#pragma once

#include "cli/common/options.h"

// A command's own options without a letter begin at OPTION_AFTER_RUNNING.
enum { OPTION_ALLOW_SECCOMP = 256, OPTION_SLOW_WATCH, OPTION_AFTER_RUNNING };

// clang-format off
#define ALLOW_SECCOMP_OPTION { "allow-seccomp", no_argument, NULL, OPTION_ALLOW_SECCOMP }
#define SLOW_WATCH_OPTION { "slow-watch", no_argument, NULL, OPTION_SLOW_WATCH }
// clang-format on
#define SLOW_WATCH_USAGE \
	"  --slow-watch       watch by protecting pages: without the CPU's slots or perf events\n"

// It points into itself, so it must stay where it is.
struct running {
	struct run_options run;
	struct script_options script;
	struct clock_keeper clock;
};

// Keeps what the script's options hold already.
void running_begin(struct running *running);
// For -p, -x, -o, -T, -G, -D and the two above.
bool running_take_option(struct running *running, int option, struct error *err);
// Takes the words after the options as the command. Fails unless there is either that or a process.
bool running_take_command(struct running *running, int count, char **arguments, struct error *err);
void running_free(struct running *running);
