// The course of a run.
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/futex.h"
#include "base/scoped.h"
#include "control/attach.h"
#include "control/inject/loaded.h"
#include "control/job.h"
#include "control/polling.h"
#include "control/results/json_results.h"
#include "control/results/prometheus.h"
#include "control/select/finder.h"
#include "process/machine.h"
#include "script/compile.h"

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

// What is known of the target before the script is.
struct survey {
	struct loaded_modules loaded;
	file_list files;         // the same, of a process
	struct error no_program; // why there is none
};

// Analyses what is loaded now, so that the process is stopped only for the writing.
static bool survey_target(struct job *job, const char *path, struct survey *survey, struct error *err)
{
	struct selection *selection = &job->selection;
	pid_t pid = job->options->pid;
	fail(&survey->no_program, "give a command after --, or -p PID");
	if (path) {
		scoped_memory char *program = find_interpreter(path);
		selection->program = catalog_open(&selection->catalog, program, NULL, &survey->no_program);
	} else if (pid) {
		if (!attach_check(pid, job->options->allow_seccomp, err) ||
		    !loaded_survey(&survey->loaded, &survey->files, &selection->catalog, live_thread(pid),
				   err))
			return false;
		selection->program = survey->loaded.program;
	}
	return true;
}

static bool compile(struct job *job, const struct survey *survey, struct script *script, struct error *err)
{
	struct script_options source = *job->options->source;
	struct finder finder = { &job->selection, job->options->pid ? &survey->files : NULL };
	// A recording matches functions by name alone.
	if (!job->options->record)
		finder_offer(&finder, &source);
	if (!script_compile(script, &source, err))
		return false;
	vector_each(warning, &script->warnings)
		job->options->complain(*warning);
	return !job->options->metrics || prometheus_check_names(script, err);
}

static bool check_points(struct job *job, const struct survey *survey, struct error *err)
{
	const struct run_options *options = job->options;
	selection_init(&job->selection, job->script);
	perf_events_drop_missing(&job->selection);
	if (options->pid)
		return selection_check(&job->selection, &survey->files, false, err);
	vector_each(point, &job->script->points) {
		bool needs_program =
			options->command ? !point->module && !point->library : !options->check_only;
		bool lacks_target = point->kind == POINT_SAMPLE && !options->command && !options->check_only;
		if (lacks_target ||
		    (is_code_point(point) && needs_program && !point->optional && !job->selection.program))
			return script_fail_at(job->script, point->place, err,
					      "there is no program to probe: %s", survey->no_program.message);
	}
	return selection_check(&job->selection, NULL, !options->command, err);
}

static bool set_up(struct job *job, struct error *err)
{
	const struct run_options *options = job->options;
	if (options->profile && !(job->profiler = profiler_create(options->profile, err)))
		return false;
	job->output = job->profiler          ? profiler_stream(job->profiler)
		      : options->output_path ? fopen(options->output_path, "we")
					     : stdout;
	if (!job->output)
		return fail_os(err, "cannot write to %s", options->output_path);
	if (options->is_json && !(job->json_output = json_output_open(job->output)))
		return fail_os(err, "cannot write JSON");
	sites_init(&job->sites, job->memory.shared, &job->memory.layout, !options->record);
	job->subjects = (struct subjects){ .selection = &job->selection,
					   .sites = &job->sites,
					   .sink = options->warn };
	job->host = script_host_create(job->script, job->memory.shared, &job->memory.layout,
				       options->clock->is_counter, job->json_output ?: job->output);
	job->subjects.frame_names = script_host_frame_names(job->host);
	triggers_number_sites(job);
	if (job->profiler)
		profiler_use_names(job->profiler, job->subjects.frame_names);
	job->is_off = allocate(job->script->points.count, sizeof(bool));
	for (size_t i = 0; i < job->script->points.count; i++)
		job->is_off[i] = job->selection.progress[i].is_off;
	return !options->metrics ||
	       (job->metrics = metrics_create(options->metrics, job->host, &job->memory.shared->output_bell,
					      options->warn, err));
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
		return false;
	}
	return true;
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

const char *loss_meaning(enum loss loss)
{
	static const char *const meanings[LOSS_KINDS] = {
		[LOSS_LOCK] = "hits were skipped, as another thread held the script's globals for too long",
		[LOSS_OUTPUT] =
			"pieces of output were lost, as they were not taken in time; write to a file with -o",
		[LOSS_NO_ENTRY] = "returns were skipped, as their entry had not been seen",
		[LOSS_CALL_RECORDS] =
			"calls lost their return probes, as those in flight took over 128 MB; probe fewer "
			"returns, or use fewer @entry values",
		[LOSS_RETURN_STUBS] =
			"calls lost their return probes, as they came from over 65536 different places; "
			"probe fewer returns",
		[LOSS_SAMPLE] = "samples were lost, as their thread was unprobed",
		[LOSS_STACKS] =
			"backtraces are empty, as there were too many different ones; lower MAXBACKTRACE",
		[LOSS_UNWINDER] = "calls that end in a jump lost their return probes, as the program has "
				  "loaded libunwind.so.8",
		[LOSS_WATCH] = "hits of watches were lost, as their thread had a SIGTRAP pending, was "
			       "unprobed or was ending",
		[LOSS_OPEN_PAGE] = "times other threads could pass a watch unseen, as --slow-watch has no "
				   "protection keys here",
		[LOSS_CLOCK] = "readings of the clock may be some milliseconds early, as the program's "
			       "seccomp filter forbids clock_gettime",
		[LOSS_THREAD] = "times a thread went unprobed, for lack of memory, because of its seccomp "
				"filter or signals, or as 16384 others were probed",
		[LOSS_PROCESS] = "times a process or a library went unprobed, for lack of memory or "
				 "descriptors, or because of a seccomp filter or a pending signal",
	};
	return meanings[loss];
}

static void report_losses(const struct job *job)
{
	for (int loss = job->options->record ? LOSS_CALL_RECORDS : 0; loss < LOSS_KINDS; loss++) {
		uint64_t count = __atomic_load_n(&job->memory.shared->losses[loss], __ATOMIC_RELAXED);
		if (count)
			notice(job->options->warn, "warning: %lu %s", count, loss_meaning(loss));
	}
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
	int status = job->launch_status;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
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

static int conduct(struct job *job, const char *path, const struct loaded_modules *loaded)
{
	const struct run_options *options = job->options;
	struct error err;
	sigset_t signals;
	struct rlimit files;
	take_signals(job, &signals);
	// Each followed process takes a descriptor.
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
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
		notice(options->inform, "attached to process %d; Ctrl-C ends the run and leaves it running",
		       options->pid);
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
		recorder_report(job);
	else if (probes && !job->has_failed)
		selection_report(&job->selection, options->warn);
	triggers_finish(job);
	report_losses(job);
	int status = await_program(job, &signals);
	return job->has_failed ? EXIT_OWN_FAILURE : status;
}

static bool names_file(const char *path, const struct stat *other)
{
	struct stat file;
	return path && stat(path, &file) == 0 && is_same_file(&file, other);
}

static bool check_output_path(const struct run_options *options, const char *path, const char *program,
			      struct error *err)
{
	struct stat output;
	if (!path || stat(path, &output) < 0 || !S_ISREG(output.st_mode))
		return true;
	bool is_script = names_file(options->source->name, &output);
	return (!is_script && !names_file(program, &output)) ||
	       fail(err, "the output would overwrite the %s, %s; name another file",
		    is_script ? "script" : "program", path);
}

static bool check_output(const struct run_options *options, const char *program, struct error *err)
{
	const char *path = options->record    ? options->record->service.path
			   : options->profile ? options->profile->path
					      : options->output_path;
	const char *metrics = options->metrics ? options->metrics->path : NULL;
	struct stat output;
	if (path && metrics &&
	    (strcmp(path, metrics) == 0 || (stat(path, &output) == 0 && names_file(metrics, &output))))
		return fail(err, "-o and --prometheus name the same file, %s", path);
	return check_output_path(options, path, program, err) &&
	       check_output_path(options, metrics, program, err);
}

static int prepare_and_conduct(struct job *job, struct survey *survey, struct script *compiled,
			       struct error *err)
{
	const struct run_options *options = job->options;
	scoped_memory char *path = options->command ? find_program(options->command[0], err) : NULL;
	if (options->command && !path)
		return -(err->number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	struct queue_shape trace_shape =
		options->record ? options->record->service.shape : (struct queue_shape){ 0 };
	if ((options->pid && !machine_check(err)) || !clock_choose(options->clock, err) ||
	    !check_output(options, path, err) || !survey_target(job, path, survey, err) ||
	    !compile(job, survey, compiled, err) || !check_points(job, survey, err) ||
	    !run_memory_create(&job->memory, &job->selection, options->clock->is_counter, trace_shape, err))
		return -EXIT_OWN_FAILURE;
	if (options->check_only)
		return 0;
	if ((path && script_probes_processes(job->script) && !machine_check(err)) ||
	    !perf_events_check(&job->selection, options->warn, err) || !set_up(job, err) ||
	    (path && !launch_prepare(&job->launch, path, options->command, err)))
		return -EXIT_OWN_FAILURE;
	return conduct(job, path, &survey->loaded);
}

int run_script(const struct run_options *options)
{
	struct script compiled = { 0 };
	struct job job = { .options = options,
			   .script = &compiled,
			   .memory = { .code_fd = -1, .shared_fd = -1 } };
	struct survey survey = { 0 };
	struct error err;
	if (options->record)
		job.selection.excluded = options->record->excluded;
	int status = prepare_and_conduct(&job, &survey, &compiled, &err);
	if (status < 0)
		options->complain(err.message);
	metrics_destroy(job.metrics);
	if (job.json_output)
		fclose(job.json_output);
	if (job.host)
		script_host_destroy(job.host);
	run_memory_destroy(&job.memory);
	subjects_free(&job.subjects);
	sites_free(&job.sites);
	selection_free(&job.selection);
	script_free(&compiled);
	vector_free(&survey.loaded.all);
	vector_free(&survey.files);
	vector_free(&job.followers);
	vector_free(&job.departed);
	vector_free(&job.execs);
	free(job.is_off);
	return abs(status);
}
