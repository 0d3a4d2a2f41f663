// The thread that owns one trace file. All that touches the file's writer runs on it, so a slow disk holds up
// nobody but those who wait for that file.
#pragma once

#include "trace/file/writer.h"

struct scribe_options {
	struct trace_writer_options file;
	// For a transport that the thread polls; or both NULL. `collect` runs after jobs, when the futex
	// `bell` rings, and when the nanoseconds that it returned have passed. `is_sweep` is set about once a
	// second, before the file is flushed.
	int64_t (*collect)(void *user, struct trace_writer *writer, bool is_sweep);
	uint32_t *bell;
	// Once, when the file can no longer be written. May be NULL.
	void (*failed)(void *user, const struct error *err);
	void *user;
};

struct scribe;
typedef void scribe_job(struct trace_writer *writer, void *argument);

struct scribe *scribe_start(const struct scribe_options *options, struct error *err);
// Jobs run in order. Posting returns at once; calling waits for the job.
void scribe_post(struct scribe *scribe, scribe_job *run, void *argument);
void scribe_call(struct scribe *scribe, scribe_job *run, void *argument);
// As of the thread's last round.
struct trace_totals scribe_totals(struct scribe *scribe);
// Runs the jobs that are left and then `last`, if there is one; completes the file and frees the scribe.
// False if the file is incomplete.
bool scribe_finish(struct scribe *scribe, scribe_job *last, void *argument, struct trace_totals *totals_ret,
		   struct error *err);
