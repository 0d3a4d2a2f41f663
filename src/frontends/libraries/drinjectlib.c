#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/scoped.h"
#include "deploy/config.h"
#include "deploy/paths.h"
#include "deploy/settings.h"
#include "dr_inject.h"
#include "frontends/hosted.h"
#include "frontends/start.h"
#include "process/launch.h"

enum way { CREATED, IN_PLACE, ATTACHED };

struct injection {
	enum way way;
	char *path;
	char *const *arguments;
	struct launch child; // only a created one has a channel, until it runs
	bool is_ready, is_32_bit, has_group, has_run, is_reaped;
	int status;
	char *root, *options, *config_folder; // once injected
	struct error err;
};

static struct injection *injection_new(enum way way, pid_t pid, void **data)
{
	struct injection *injection = *data = allocate(1, sizeof(*injection));
	*injection = (struct injection){ .way = way, .child = { .pid = pid, .channel = -1 } };
	return injection;
}

static int prepare(struct injection *injection, const char *program, const char **arguments)
{
	injection->arguments = (char *const *)arguments;
	injection->path = find_program(program, &injection->err);
	if (!injection->path ||
	    (injection->way == CREATED &&
	     !child_hold(&injection->child, injection->path, injection->arguments, &injection->err)))
		return injection->err.number ?: EAGAIN;
	injection->is_ready = true;
	injection->is_32_bit = elf_class_of(injection->path) == ELFCLASS32;
	return injection->is_32_bit ? WARN_IMAGE_MACHINE_TYPE_MISMATCH_EXE : 0;
}

int dr_inject_process_create(const char *app_name, const char **app_cmdline, void **data)
{
	return prepare(injection_new(CREATED, 0, data), app_name, app_cmdline);
}

int dr_inject_prepare_to_exec(const char *app_name, const char **app_cmdline, void **data)
{
	return prepare(injection_new(IN_PLACE, getpid(), data), app_name, app_cmdline);
}

int dr_inject_prepare_to_attach(process_id_t pid, const char *app_name, bool wait_syscall, void **data)
{
	(void)wait_syscall;
	struct injection *injection = injection_new(ATTACHED, pid, data);
	scoped_memory char *name = pid > 0 ? process_name(pid) : NULL;
	if (!name) {
		fail(&injection->err, "there is no process %d", pid);
		return ESRCH;
	}
	injection->path = text_copy(app_name ?: name);
	injection->is_ready = true;
	return 0;
}

bool dr_inject_prepare_to_ptrace(void *data)
{
	struct injection *injection = data;
	return injection->way != IN_PLACE || fail(&injection->err, "a process cannot trace itself");
}

bool dr_inject_prepare_new_process_group(void *data)
{
	struct injection *injection = data;
	if (injection->child.channel < 0)
		return fail(&injection->err,
			    "only a created child that has not run can be given a process group");
	injection->has_group = setpgid(injection->child.pid, injection->child.pid) == 0;
	return injection->has_group || fail_os(&injection->err, "cannot make a process group");
}

static struct host_order order_of(const struct injection *injection)
{
	return (struct host_order){ .root = injection->root,
				    .options = injection->options,
				    .config_folder = injection->config_folder ?: "",
				    .failure_status = injection->way == ATTACHED ? 0 : EXIT_FAILURE };
}

static bool configure(struct injection *injection, const char *library_path, struct error *err)
{
	scoped_memory char *registered = NULL;
	scoped_memory char *options =
		settings_for_launch(injection->path, injection->child.pid, &registered, err);
	if (!options)
		return false;
	scoped_memory char *library = path_absolute(library_path ?: registered ?: "/");
	bool is_debug;
	scoped_memory char *root = root_of_library(library, &is_debug);
	if (!root)
		return fail(err, "the runtime library must be given or registered as "
				 "ROOT/lib64/release/libdynamorio.so");
	scoped_settings settings;
	if (!settings_parse(&settings, options, err) || !check_root(root, err) ||
	    !settings_check_clients(&settings, err))
		return false;
	injection->root = text_copy(root);
	injection->options = text_copy(options);
	injection->config_folder = config_folder_in(environ);
	return true;
}

bool dr_inject_process_inject(void *data, bool force_injection, const char *library_path)
{
	(void)force_injection;
	struct injection *injection = data;
	struct error *err = &injection->err;
	if (!injection->is_ready)
		return false;
	if (injection->is_32_bit)
		return fail(err, "%s is a 32-bit program; Stylet runs 64-bit programs only", injection->path);
	if (injection->root || injection->has_run)
		return fail(err, "%s is injected or running already", injection->path);
	if (!configure(injection, library_path, err))
		return false;
	struct host_order order = order_of(injection);
	if (injection->way == IN_PLACE)
		return start_in_place(injection->path, injection->arguments, &order, err);
	return injection->way == CREATED ||
	       (injection->has_run = host_attach(injection->child.pid, &order, err));
}

bool dr_inject_process_run(void *data)
{
	struct injection *injection = data;
	if (!injection->is_ready || injection->way == ATTACHED || injection->has_run)
		return injection->is_ready;
	if (injection->way == IN_PLACE)
		return start_in_place(injection->path, injection->arguments, NULL, &injection->err);
	struct host_order order = order_of(injection);
	injection->is_ready = injection->has_run =
		child_release(&injection->child, injection->root ? &order : NULL, &injection->err);
	return injection->has_run;
}

static void reap(struct injection *injection, int flags)
{
	int status;
	if (injection->way != CREATED || injection->is_reaped ||
	    TEMP_FAILURE_RETRY(waitpid(injection->child.pid, &status, flags)) <= 0)
		return;
	injection->is_reaped = true;
	injection->status = exit_status_of(status);
}

bool dr_inject_wait_for_child(void *data, uint64 timeout_millis)
{
	struct injection *injection = data;
	if (!injection->has_run)
		return fail(&injection->err, "the program has not been started");
	if (!injection->is_reaped && !await_end(injection->child.pid, timeout_millis))
		return fail(&injection->err, "the program is still running");
	reap(injection, 0);
	// Its pid is free for others now.
	injection->is_reaped = true;
	return true;
}

int dr_inject_process_exit(void *data, bool terminate)
{
	struct injection *injection = data;
	pid_t pid = injection->child.pid;
	bool kills = injection->has_run ? terminate : injection->way == CREATED;
	if (kills && pid > 0 && !injection->is_reaped)
		kill(injection->has_group ? -pid : pid, SIGKILL);
	if (pid > 0)
		reap(injection, kills ? 0 : WNOHANG);
	int status = injection->has_run ? injection->status : -1;
	scoped_close(&injection->child.channel);
	free(injection->path);
	free(injection->root);
	free(injection->options);
	free(injection->config_folder);
	free(injection);
	return status;
}

char *dr_inject_get_image_name(void *data)
{
	const struct injection *injection = data;
	return injection->path ? basename(injection->path) : NULL;
}

process_id_t dr_inject_get_process_id(void *data)
{
	return ((struct injection *)data)->child.pid;
}

const char *stylet_inject_error(void *data)
{
	return ((struct injection *)data)->err.message;
}
