// A run that records calls in place of running a script's handlers.
#pragma once

#include "control/select/selection.h"
#include "trace/service/recording.h"

struct record_settings {
	name_list functions, modules; // globs; none means the default
	struct exclusions excluded;
	// All but the queue and the callbacks.
	struct recording_options service;
	// Called several times a second, and with NULL at the end; or NULL.
	void (*show_progress)(const struct recording_progress *progress);
	struct recording_progress totals; // filled in
};

// The script whose points are the functions to record. Adds the default exclusions to the settings. Returns
// the text, to be freed.
char *record_script(struct record_settings *settings, struct script_options *options);

// Warns of each pattern that matched nothing.
void record_report(const struct record_settings *settings, const struct selection *selection,
		   notice_sink *warn);
