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

struct job;

// Each of these does nothing in a run that writes no trace. Those on processes, and the last, also serve a
// profile.
bool recorder_start(struct job *job, struct error *err);
void recorder_add_process(struct job *job, uint32_t number, pid_t pid);
// Before it is dropped, where the end is known.
void recorder_end_process(struct job *job, uint32_t number, enum trace_process_end end, int status);
void recorder_drop_process(struct job *job, uint32_t number);
// Shows progress, and writes what the flight recorder holds if that was asked for.
void recorder_tick(struct job *job);
void recorder_finish(struct job *job);

// Warns of each pattern that matched nothing.
void recorder_report(const struct job *job);
