// The course of a run, from its begin probes until the program has ended.
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/futex.h"
#include "base/scoped.h"
#include "control/job.h"
#include "control/polling.h"

#define SWEEP_NS (20 * NS_PER_MS)
#define SWEEP_NS_A_PROCESS (NS_PER_MS / 4) // so that sweeps take 1% of a CPU, however many there are
#define BIRTH_PATIENCE_NS NS_PER_SECOND

static struct job *signalled_job;
static volatile sig_atomic_t fatal_signal;

static void on_signal(int number)
{
	int saved_errno = errno;
	if (number == SIGCHLD)
		futex_ring(&signalled_job->memory.shared->request_bell);
	else if (number == SIGUSR1)
		__atomic_store_n(&signalled_job->wants_dump, true, __ATOMIC_RELEASE);
	else
		job_end(signalled_job);
	if (number == SIGTERM || number == SIGHUP)
		fatal_signal = number;
	errno = saved_errno;
}

// They are blocked except while the main thread sleeps, so that they interrupt no work on a process.
static void take_signals(struct job *job, sigset_t *taken_ret)
{
	static const int numbers[] = { SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1 };
	signalled_job = job;
	sigemptyset(taken_ret);
	for (size_t i = 0; i < COUNT(numbers); i++)
		sigaddset(taken_ret, numbers[i]);
	pthread_sigmask(SIG_BLOCK, taken_ret, NULL);
	for (size_t i = 0; i < COUNT(numbers); i++) {
		struct sigaction before;
		sigaction(numbers[i], NULL, &before);
		if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static bool attach(struct job *job, const struct loaded_modules *loaded)
{
	struct error err;
	vector_each(module, &loaded->all)
		subject_for(&job->subjects, module->file, module->role, loaded->program);
	scoped_stop stopped = { .pid = job->options->pid };
	if (!process_stop(&stopped, &err) || !follow(job, &stopped, false, NULL, &err)) {
		fail_within(&err, "cannot attach to process %d", stopped.pid);
		job_fail(job, &err);
		job->attach_has_failed = true;
		return false;
	}
	return true;
}

// A misspelt name, or a wrapper's id, is better known now than after the wait.
static void announce_attach(struct job *job)
{
	const struct run_options *options = job->options;
	struct process_status status = { 0 };
	proc_status(options->pid, &status);
	notice(options->inform, "attached to process %d (%s); Ctrl-C ends the run and leaves it running",
	       options->pid, status.name);
	for (size_t i = 0; !options->record && i < job->script->points.count; i++) {
		const struct point_progress *progress = &job->selection.progress[i];
		if (!progress->last_tried || progress->has_matched || progress->is_off ||
		    job->script->points.items[i].optional)
			continue;
		scoped_memory char *why = describe_no_match(&job->selection, i);
		notice(options->inform, "so far, %s", why);
	}
}

static bool target_lives(const struct job *job)
{
	const struct run_options *options = job->options;
	if (job->followers.count || job->execs.count)
		return true;
	if (options->command)
		return !job->launch_has_ended;
	return !options->pid || (!script_probes_processes(job->script) && live_thread(options->pid));
}

static void sleep_until_news(struct job *job, uint32_t bell, int64_t ns, const sigset_t *signals)
{
	pthread_sigmask(SIG_UNBLOCK, signals, NULL);
	futex_wait(&job->memory.shared->request_bell, bell, ns);
	pthread_sigmask(SIG_BLOCK, signals, NULL);
}

// Until no followed process is left: they have ended, or the run has and their probes are out.
static void follow_processes(struct job *job, const sigset_t *signals)
{
	struct shared_header *shared = job->memory.shared;
	int64_t next_sweep = 0, last_busy = monotonic_ns(), last_news = last_busy;
	for (;;) {
		uint32_t bell = __atomic_load_n(&shared->request_bell, __ATOMIC_ACQUIRE);
		bool has_children = children_poll(job), is_active = job_is_active(job);
		requests_serve(job);
		if (!is_active) {
			job_end(job);
			followers_remove(job);
			// An exec that is under way is not followed any more.
			while (job->execs.count) {
				tracee_interrupt(job->execs.items[0].tid);
				exec_forget(job, job->execs.items[0].tid);
			}
		} else if (monotonic_ns() >= next_sweep) {
			followers_sweep(job);
			next_sweep = monotonic_ns() + SWEEP_NS +
				     (int64_t)job->followers.count * SWEEP_NS_A_PROCESS;
		}
		if (is_active ? target_lives(job) : job->followers.count > 0)
			last_busy = monotonic_ns();
		else if (shared->forks_unheard <= 0 || (job->options->command && !has_children) ||
			 monotonic_ns() - last_busy > BIRTH_PATIENCE_NS)
			break;
		sleep_until_news(job, bell,
				 is_active ? MAX(SWEEP_NS, poll_interval_ns(last_news)) : NS_PER_MS, signals);
		if (bell != __atomic_load_n(&shared->request_bell, __ATOMIC_RELAXED))
			last_news = monotonic_ns();
	}
	__atomic_store_n(&shared->finished, 1, __ATOMIC_RELEASE);
	job_end(job);
}

// A signal that ends Stylet leaves the program running, unprobed.
static int await_program(struct job *job, const sigset_t *signals)
{
	while (job->launch.pid && !fatal_signal) {
		uint32_t bell = __atomic_load_n(&job->memory.shared->request_bell, __ATOMIC_ACQUIRE);
		children_poll(job);
		if (job->launch_has_ended)
			break;
		sleep_until_news(job, bell, NS_PER_SECOND, signals);
	}
	if (!job->launch_has_ended)
		return fatal_signal ? 128 + fatal_signal : 0;
	return exit_status_of(job->launch_status);
}

static void finish_output(struct job *job)
{
	struct error err;
	if (job->json_output)
		fclose(job->json_output);
	job->json_output = NULL;
	if (job->output != stdout && fclose(job->output) != 0 &&
	    !fail_os(&err, "cannot write to %s", job->options->output_path))
		job_fail(job, &err);
}

int conduct(struct job *job, const char *path, const struct loaded_modules *loaded)
{
	const struct run_options *options = job->options;
	struct error err;
	sigset_t signals;
	take_signals(job, &signals);
	// Each followed process takes a descriptor.
	raise_descriptor_limit();
	// After the fork, so that the program inherits nothing from the service's thread.
	if (!recorder_start(job, &err)) {
		options->complain(err.message);
		return EXIT_OWN_FAILURE;
	}
	job->memory.shared->target_pid = options->command ? job->launch.pid : options->pid;
	script_begin(job);

	bool probes = script_probes_processes(job->script) && job_is_active(job);
	if (options->command && probes) {
		// Orphans stay descendants, which Yama lets us trace.
		prctl(PR_SET_CHILD_SUBREAPER, 1);
		exec_watch(job, job->launch.pid, path, options->command[0], NULL, NULL);
	}
	if (options->command)
		launch_go(&job->launch);
	if (options->command && probes)
		selection_get_ahead(&job->selection);
	else if (options->pid && probes && attach(job, loaded) && options->inform)
		announce_attach(job);
	bool has_thread = (errno = pthread_create(&job->script_thread, NULL, script_thread, job)) == 0;
	if (!has_thread) {
		fail_os(&err, "cannot start a thread");
		job_fail(job, &err);
	}
	follow_processes(job, &signals);
	if (has_thread)
		pthread_join(job->script_thread, NULL);
	finish_output(job);
	recorder_finish(job);

	int exec_error = options->command && job->launch_has_ended ? launch_failure(&job->launch) : 0;
	if (exec_error)
		notice(options->complain, "cannot run %s: %s", options->command[0], strerror(exec_error));
	else if (probes && !job->has_failed && options->record)
		record_report(options->record, &job->selection, options->warn);
	else if (probes && !job->has_failed)
		selection_report(&job->selection, options->warn);
	triggers_finish(job);
	losses_report(job);
	int status = await_program(job, &signals);
	return job->has_failed ? EXIT_OWN_FAILURE : status;
}
