// The handlers that run in the controller, and the script's output.
#include <fcntl.h>
#include <sys/param.h>

#include "base/futex.h"
#include "base/scoped.h"
#include "control/commands.h"
#include "control/input.h"
#include "control/job.h"
#include "control/polling.h"
#include "control/results/json_results.h"

static void drain(struct job *job)
{
	struct error err;
	if (!script_host_drain(job->host, &err))
		job_fail(job, &err);
	if (job->commands)
		commands_advance(job->commands);
}

static void switch_output(struct job *job)
{
	struct error err;
	scoped_memory char *path = text_format("%s.%u", job->options->output_path, ++job->output_switches);
	scoped_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
	if (fd < 0 || dup3(fd, fileno(job->output), O_CLOEXEC) < 0) {
		fail_os(&err, "cannot write to %s", path);
		job_fail(job, &err);
	}
}

// An order of a kind that the script never gives is forged.
static void take_order(void *user, enum script_order order, const char *text)
{
	struct job *job = user;
	if (order == ORDER_COMMAND && job->commands)
		commands_add(job->commands, text);
	else if (order == ORDER_NEXT_FILE && job->script->switches_files && job->options->output_path)
		switch_output(job);
}

static enum handler_outcome run_handler(struct job *job, uint32_t handler)
{
	struct error err;
	enum handler_outcome outcome =
		handler == NO_HANDLER ? HANDLER_DONE : script_host_run(job->host, handler, &err);
	if (outcome == HANDLER_FAILED) {
		drain(job);
		job_fail(job, &err);
	}
	return outcome;
}

static int compare_order(const void *left, const void *right)
{
	const struct probe_point *a = *(const struct probe_point *const *)left,
				 *b = *(const struct probe_point *const *)right;
	return a->order != b->order ? (a->order > b->order) - (a->order < b->order) : (a > b) - (a < b);
}

// Returns false if one of them failed.
static bool run_in_order(struct job *job, enum point_kind kind)
{
	const struct script *script = job->script;
	VECTOR(const struct probe_point *) points = { 0 };
	for (size_t i = 0; i < script->points.count; i++)
		if (script->points.items[i].kind == kind && !job->is_off[i])
			vector_push(&points, &script->points.items[i]);
	vector_sort(&points, compare_order);
	enum handler_outcome outcome = HANDLER_DONE;
	for (size_t i = 0;
	     i < points.count && outcome != HANDLER_FAILED && (kind != POINT_BEGIN || job_is_active(job));
	     i++)
		outcome = run_handler(job, points.items[i]->handler);
	vector_free(&points);
	return outcome != HANDLER_FAILED;
}

void script_begin(struct job *job)
{
	if (job->script->runs_commands)
		job->commands = commands_create(job->options, job->script);
	script_host_take_orders(job->host, take_order, job);
	clock_keep(job->options->clock, &job->memory.shared->clock);
	if (run_handler(job, job->script->initialise) == HANDLER_DONE)
		run_in_order(job, POINT_BEGIN);
	drain(job);
}

struct timer {
	const struct probe_point *point;
	int64_t due;
};

typedef VECTOR(struct timer) timer_list;

// Returns when the next is due. A timer that has fallen behind does not catch up.
static int64_t run_timers(struct job *job, const timer_list *timers, int64_t latest)
{
	vector_each(timer, timers) {
		int64_t interval_ns = timer->point->interval_ns;
		if (job_is_active(job) && monotonic_ns() >= timer->due) {
			run_handler(job, timer->point->handler);
			timer->due += ((monotonic_ns() - timer->due) / interval_ns + 1) * interval_ns;
		}
		latest = MIN(latest, timer->due);
	}
	return latest;
}

// Returns whether there was any.
static bool run_input_probes(struct job *job, struct input *input)
{
	const struct script *script = job->script;
	unsigned char bytes[256];
	size_t count = input_read(input, bytes, sizeof(bytes));
	for (size_t i = 0; i < count; i++) {
		script_host_set_input(job->host, bytes[i]);
		vector_each(point, &script->points)
			if (point->kind == POINT_INPUT && job_is_active(job) &&
			    !job->is_off[point - script->points.items])
				run_handler(job, point->handler);
	}
	return count;
}

static void serve_until_the_end(struct job *job)
{
	const struct run_options *options = job->options;
	struct shared_header *shared = job->memory.shared;
	int64_t start = monotonic_ns(),
		deadline = options->time_limit_ns ? start + options->time_limit_ns : INT64_MAX;
	timer_list timers = { 0 };
	vector_each(point, &job->script->points)
		if (point->kind == POINT_TIMER && !job->is_off[point - job->script->points.items])
			vector_push(&timers, (struct timer){ point, start + MIN(point->interval_ns,
										INT64_MAX - start) });
	struct input input = { 0 };
	// A program that Stylet starts keeps the standard input.
	if (!job->launch.pid && script_has_points(job->script, POINT_INPUT))
		input_open(&input);
	int64_t last_news = start;
	for (;;) {
		uint64_t printed = script_host_queue_position(job->host);
		uint32_t bell = __atomic_load_n(&shared->output_bell, __ATOMIC_ACQUIRE);
		clock_keep(options->clock, &shared->clock);
		recorder_tick(job);
		int64_t wake = run_timers(job, &timers, deadline);
		bool had_input = run_input_probes(job, &input);
		drain(job);
		int64_t snapshot_due = job->metrics ? metrics_serve(job->metrics) : INT64_MAX;
		if (!job_is_active(job) || monotonic_ns() >= deadline)
			break;
		// Nobody is waiting to read a profile's samples.
		if (input.is_open || job->commands ||
		    (!options->profile && printed != script_host_queue_position(job->host)))
			last_news = monotonic_ns();
		wake = MIN(wake, monotonic_ns() + poll_interval_ns(last_news));
		if (!had_input)
			futex_wait(&shared->output_bell, bell, MIN(wake, snapshot_due) - monotonic_ns());
	}
	input_close(&input);
	vector_free(&timers);
}

static void run_last_probes(struct job *job)
{
	if (__atomic_load_n(&job->has_failed, __ATOMIC_ACQUIRE) || !run_in_order(job, POINT_END))
		run_in_order(job, POINT_ERROR);
	else if (!job->json_output)
		run_handler(job, job->script->print_globals);
}

static bool write_globals_as_json(struct job *job, struct error *err)
{
	struct snapshot snapshot;
	fclose(job->json_output);
	job->json_output = NULL;
	if (!snapshot_take(job->host, &snapshot, err))
		return false;
	json_write_globals(job->output, &snapshot);
	snapshot_free(&snapshot);
	return (fflush(job->output) == 0 && !ferror(job->output)) ||
	       fail_os(err, "cannot write the script's output");
}

// Nothing is printed after this.
static void give_results(struct job *job)
{
	struct error err;
	if (job->attach_has_failed)
		return;
	if (job->json_output && !write_globals_as_json(job, &err))
		job_fail(job, &err);
	if (job->metrics && !metrics_finish(job->metrics, &err))
		job_fail(job, &err);
}

void *script_thread(void *user)
{
	struct job *job = user;
	struct error err;
	if (job->metrics && !job->attach_has_failed && !metrics_start(job->metrics, job->host, &err))
		job_fail(job, &err);
	serve_until_the_end(job);
	job_end(job);
	script_host_freeze(job->host);
	drain(job);
	if (job->memory.shared->state == RUN_FAILED) {
		script_host_failure(job->host, &err);
		job_fail(job, &err);
	}
	// A short command's report would pass for a measurement that had found nothing.
	if (!job->attach_has_failed || !job->options->source->is_built_in)
		run_last_probes(job);
	drain(job);
	if (job->commands)
		commands_finish(job->commands);
	job->commands = NULL;
	give_results(job);
	return NULL;
}
