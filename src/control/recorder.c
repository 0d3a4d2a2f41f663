#include "control/recorder.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "control/job.h"

#define PROGRESS_NS (200 * NS_PER_MS)

// The C and C++ runtimes and the loader.
static const char *const runtimes[] = {
	"ld-*",      "libc.so*",      "libm.so*",     "libmvec.so*",   "libpthread.so*",
	"libdl.so*", "librt.so*",     "libutil.so*",  "libresolv.so*", "libanl.so*",
	"libnss_*",  "libstdc++.so*", "libgcc_s.so*", "libc++.so*",    "libc++abi.so*",
};

char *record_script(struct record_settings *settings, struct script_options *options)
{
	for (size_t i = 0; i < COUNT(runtimes) && !settings->functions.count && !settings->modules.count; i++)
		vector_push(&settings->excluded.modules, runtimes[i]);
	if (!settings->functions.count)
		vector_push(&settings->functions, "*");
	if (!settings->modules.count)
		vector_push(&settings->modules, "*");

	// The patterns go in as arguments, so that nothing in them is read as part of the script.
	char *text = NULL;
	FILE *out = text_stream(&text, &options->length);
	fputs("probe never", out);
	vector_each(module, &settings->modules) {
		vector_each(function, &settings->functions) {
			vector_push(&options->arguments, *module);
			vector_push(&options->arguments, *function);
			size_t last = options->arguments.count;
			fprintf(out, ", process(@%zu).function(@%zu).call?", last - 1, last);
			if (!settings->service.entries_only)
				fprintf(out, ", process(@%zu).function(@%zu).return?", last - 1, last);
		}
	}
	fputs(" { }", out);
	fclose(out);
	options->name = "<record>";
	options->text = text;
	return text;
}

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

static void finish_profile(struct job *job)
{
	struct error err;
	for (int loss = 0; loss < LOSS_KINDS; loss++) {
		uint64_t count = __atomic_load_n(&job->memory.shared->losses[loss], __ATOMIC_RELAXED);
		if (count)
			profiler_note_loss(job->profiler, loss_meaning(loss), count);
	}
	if (job->unfollowed)
		profiler_note_loss(job->profiler, "programs ran unprobed", job->unfollowed);
	if (!profiler_finish(job->profiler, &err))
		job_fail(job, &err);
	job->profiler = NULL;
}

void recorder_finish(struct job *job)
{
	struct record_settings *settings = job->options->record;
	struct error err;
	if (job->profiler)
		finish_profile(job);
	if (!job->recording)
		return;
	// A return without its entry loses no call.
	for (int loss = LOSS_CALL_RECORDS; loss < LOSS_KINDS; loss++) {
		uint64_t count = __atomic_load_n(&job->memory.shared->losses[loss], __ATOMIC_RELAXED);
		if (count)
			recording_note_loss(job->recording, loss_meaning(loss), count);
	}
	if (job->unfollowed)
		recording_note_loss(job->recording, "programs ran unprobed", job->unfollowed);
	if (job->sites.left_out)
		recording_note_loss(job->recording, "probes were left out, as the run had too many",
				    job->sites.left_out);
	if (settings->show_progress)
		settings->show_progress(NULL);
	if (!recording_finish(job->recording, &settings->totals, &err))
		job_fail(job, &err);
	job->recording = NULL;
}

static bool has_matched(const struct job *job, const char *pattern, bool is_module)
{
	const struct script *script = job->script;
	for (size_t i = 0; i < script->points.count; i++) {
		const struct probe_point *point = &script->points.items[i];
		const struct point_progress *progress = &job->selection.progress[i];
		if (is_module ? progress->last_tried && strcmp(point->module, pattern) == 0
			      : progress->was_placed && strcmp(point->function, pattern) == 0)
			return true;
	}
	return false;
}

void recorder_report(const struct job *job)
{
	const struct record_settings *settings = job->options->record;
	vector_each(module, &settings->modules)
		if (strcmp(*module, "*") != 0 && !has_matched(job, *module, true))
			notice(job->options->warn, "warning: no process loaded a module named \"%s\"",
			       *module);
	vector_each(function, &settings->functions)
		if (strcmp(*function, "*") != 0 && !has_matched(job, *function, false))
			notice(job->options->warn,
			       "warning: no function matched \"%s\"; `stylet list` shows what there is",
			       *function);
}
