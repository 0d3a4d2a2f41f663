// A run that samples stacks into a trace file. Its script prints a line for each sample, to a stream that
// leads here.
#pragma once

#include <stdio.h>

#include "script/compiled/script.h"
#include "trace/file/writer.h"

struct profile_settings {
	const char *path;
	uint32_t hz;
	// Filled in.
	uint64_t samples;
	bool is_written;
};

// Returns the text, to be freed.
char *profile_script(const struct profile_settings *settings, struct script_options *options);

struct profiler;
struct frame_names;

struct profiler *profiler_create(struct profile_settings *settings, struct error *err);
// For the script's output; close it before finishing.
FILE *profiler_stream(struct profiler *profiler);
// Before the first sample.
void profiler_use_names(struct profiler *profiler, struct frame_names *names);

// These two may be called while another thread writes to the stream. `number` is the run's for the process.
void profiler_add_process(struct profiler *profiler, uint32_t number,
			  const struct writer_process_facts *facts);
void profiler_end_process(struct profiler *profiler, uint32_t number, enum trace_process_end end, int status);

void profiler_note_loss(struct profiler *profiler, const char *reason, uint64_t count);
// Completes the file, and frees the profiler.
bool profiler_finish(struct profiler *profiler, struct error *err);
