// Runs a script against a program, from the checks before it starts to the end probes.
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/notice.h"
#include "control/clock.h"
#include "script/compiled/script.h"

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct run_options {
	// It is compiled once the program's files are known, for their variables.
	const struct script_options *source;
	char *const *command; // to launch, or NULL
	pid_t pid;            // to attach to, or 0
	bool allow_seccomp;   // attach even where a filter that cannot be read may kill the process
	bool check_only;
	int64_t time_limit_ns;   // or 0
	const char *output_path; // or NULL for standard output
	bool is_json;            // the output and then the globals; the source must export them
	const struct metrics_settings *metrics; // or NULL; likewise. See control/results/metrics.h
	struct record_settings *record;         // or NULL; see control/record.h
	struct profile_settings *profile;       // or NULL; see control/profiler.h
	struct clock_keeper *clock;
	notice_sink *warn;
	notice_sink *inform;   // or NULL; takes what only someone who is watching needs
	notice_sink *complain; // takes errors, which may have several lines
};

// Returns the status to exit with. It takes over the process's signals and waits for all of its children.
int run_script(const struct run_options *options);
