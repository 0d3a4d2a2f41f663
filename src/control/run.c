// Gets a run ready: all that can be refused is refused before the program is started or touched.
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"
#include "control/attach.h"
#include "control/job.h"
#include "control/results/http.h"
#include "control/results/json_results.h"
#include "control/results/prometheus.h"
#include "control/select/finder.h"
#include "process/machine.h"
#include "script/compile.h"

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
		    !loaded_survey(&survey->loaded, &survey->files, &selection->catalog, pid, err))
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
	// First, since opening the output empties it.
	if (options->metrics &&
	    !(job->metrics =
		      metrics_create(options->metrics, &job->memory.shared->output_bell, options->warn, err)))
		return false;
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
	return true;
}

static bool names_file(const char *path, const struct stat *other)
{
	struct stat file;
	return path && stat(path, &file) == 0 && is_same_file(&file, other);
}

// They need not exist yet.
static bool name_one_file(const char *a, const char *b)
{
	struct stat file;
	if (stat(a, &file) == 0)
		return names_file(b, &file);
	scoped_memory char *folder_of_a = text_format("%.*s.", (int)(basename(a) - a), a);
	scoped_memory char *folder_of_b = text_format("%.*s.", (int)(basename(b) - b), b);
	return strcmp(basename(a), basename(b)) == 0 && stat(folder_of_a, &file) == 0 &&
	       names_file(folder_of_b, &file);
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
	if (path && metrics && name_one_file(path, metrics))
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
	const char *address = options->metrics ? options->metrics->address : NULL;
	if (options->check_only)
		return !address || http_check_address(address, err) ? 0 : -EXIT_OWN_FAILURE;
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
