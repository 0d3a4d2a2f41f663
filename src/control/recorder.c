// Tells a run's trace, which is a recording or a profile, of its processes and its losses.
#include <fcntl.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "control/job.h"

#define PROGRESS_NS (200 * NS_PER_MS)

static bool describe(void *user, uint32_t number, struct recorded_function *function_ret)
{
	struct site_origin origin;
	if (!sites_origin(&((struct job *)user)->sites, number, &origin))
		return false;
	*function_ret =
		(struct recorded_function){ origin.name, origin.module, origin.address, origin.has_return };
	return true;
}

static void fail_job(void *user, const struct error *err)
{
	job_fail(user, err);
}

bool recorder_start(struct job *job, struct error *err)
{
	if (!job->options->record)
		return true;
	struct recording_options options = job->options->record->service;
	options.queue = (struct trace_queue *)((char *)job->memory.shared + job->memory.layout.trace);
	options.ticks_are_cycles = job->options->clock->is_counter;
	options.describe = describe;
	options.failed = fail_job;
	options.user = job;
	job->recording = recording_start(&options, err);
	return job->recording;
}

void recorder_add_process(struct job *job, uint32_t number, pid_t pid)
{
	if (!job->recording && !job->profiler)
		return;
	char arguments[4096];
	scoped_memory char *program = proc_link(pid, "exe");
	scoped_fd fd = proc_open(pid, "cmdline", O_RDONLY);
	ssize_t size = read(fd, arguments, sizeof(arguments));
	if (size > 0)
		arguments[size - 1] = 0;
	struct writer_process_facts facts = { .pid = pid,
					      .program = program ?: "",
					      .arguments = arguments,
					      .arguments_size = size < 0 ? 0 : (size_t)size };
	if (job->profiler)
		profiler_add_process(job->profiler, number, &facts);
	else
		recording_open_session(job->recording, number, pid, facts.program, arguments,
				       facts.arguments_size);
}

void recorder_end_process(struct job *job, uint32_t number, enum trace_process_end end, int status)
{
	if (job->recording)
		recording_end_session(job->recording, number, end, status);
	if (job->profiler)
		profiler_end_process(job->profiler, number, end, status);
}

void recorder_drop_process(struct job *job, uint32_t number)
{
	if (job->recording)
		recording_close_session(job->recording, number);
}

void recorder_tick(struct job *job)
{
	const struct record_settings *settings = job->options->record;
	struct error err;
	if (!job->recording)
		return;
	if (__atomic_exchange_n(&job->wants_dump, false, __ATOMIC_ACQ_REL) &&
	    settings->service.flight_bytes) {
		if (recording_dump(job->recording, &err))
			notice(job->options->warn, "wrote the last calls to %s", settings->service.path);
		else
			notice(job->options->warn, "warning: %s", err.message);
	}
	if (settings->show_progress && monotonic_ns() >= job->next_progress_ns) {
		struct recording_progress progress = recording_progress(job->recording);
		if (job->next_progress_ns)
			settings->show_progress(&progress);
		job->next_progress_ns = monotonic_ns() + PROGRESS_NS;
	}
}

static void note_loss(struct job *job, const char *meaning, uint64_t count)
{
	if (job->profiler)
		profiler_note_loss(job->profiler, meaning, count);
	if (job->recording)
		recording_note_loss(job->recording, meaning, count);
}

void recorder_finish(struct job *job)
{
	struct record_settings *settings = job->options->record;
	struct error err;
	losses_each(job, note_loss);
	if (job->unfollowed)
		note_loss(job, "programs ran unprobed", job->unfollowed);
	if (job->profiler && !profiler_finish(job->profiler, &err))
		job_fail(job, &err);
	job->profiler = NULL;
	if (!job->recording)
		return;
	if (settings->show_progress)
		settings->show_progress(NULL);
	if (!recording_finish(job->recording, &settings->totals, &err))
		job_fail(job, &err);
	job->recording = NULL;
}
