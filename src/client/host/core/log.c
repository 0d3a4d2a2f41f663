#include "client/host/core/log.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"

// The files have DynamoRIO's names. After this line a browser takes all as text.
#define LOG_HEADING "<plaintext>\n"

// Under host_lock().
static file_t main_log; // 0 until it is first wanted
static char *parent_folder, *folder;

static file_t create_log(const char *name, unsigned ordinal, pid_t tid)
{
	char *path = text_format("%s/%s.%u.%d.html", folder, name, ordinal, tid);
	file_t file = dr_open_file(path, DR_FILE_WRITE_REQUIRE_NEW | DR_FILE_CLOSE_ON_FORK);
	free(path);
	dr_write_file(file, LOG_HEADING, strlen(LOG_HEADING));
	return file;
}

// Absolute, since the program may change its directory.
static char *chosen_parent(void)
{
	const char *given = host.settings.options.logdir;
	char here[PATH_MAX];
	if (!given || !*given)
		return text_format("%s/logs", host.root ?: ".");
	return *given != '/' && RAW(getcwd, here, sizeof(here)) > 0 ? text_format("%s/%s", here, given)
								    : text_copy(given);
}

static void open_main_log(void)
{
	main_log = INVALID_FILE;
	parent_folder = parent_folder ?: chosen_parent();
	int64_t result = RAW(mkdir, parent_folder, 0777);
	result = result == 0 ? -EEXIST : result;
	for (unsigned number = 0; result == -EEXIST; number++) {
		free(folder);
		folder = text_format("%s/%s.%03u", parent_folder, host_program_name(), number);
		result = RAW(mkdir, folder, 0777);
	}
	if (result == 0)
		main_log = create_log(host_program_name(), 0, (pid_t)RAW(getpid));
	else
		host_tell(SEVERITY_WARNING, "cannot keep logs in %s: %s; name another folder with -logdir",
			  parent_folder, strerror((int)-result));
}

file_t dr_get_logfile(void *drcontext)
{
	if (!host.settings.options.loglevel)
		return INVALID_FILE;
	host_lock();
	if (!main_log)
		open_main_log();
	file_t file = main_log;
	if (file != INVALID_FILE && drcontext && drcontext != GLOBAL_DCONTEXT) {
		struct host_thread *thread = drcontext;
		file = thread->log_fd ?: create_log("log", thread->ordinal, thread->tid);
		thread->log_fd = file;
	}
	host_unlock();
	return file;
}

file_t log_create(const char *name, unsigned ordinal, pid_t tid)
{
	if (!main_log)
		open_main_log();
	return main_log == INVALID_FILE ? INVALID_FILE : create_log(name, ordinal, tid);
}

void dr_log(void *drcontext, uint mask, uint level, const char *fmt, ...)
{
	const struct runtime_options *options = &host.settings.options;
	if (!options->loglevel || options->loglevel < level || !(options->logmask & mask))
		return;
	va_list arguments;
	va_start(arguments, fmt);
	dr_vfprintf(dr_get_logfile(drcontext), fmt, arguments);
	va_end(arguments);
}

void log_thread_end(struct host_thread *thread)
{
	if (thread->log_fd > 0)
		dr_close_file(thread->log_fd);
	thread->log_fd = INVALID_FILE;
}

void log_after_fork(void)
{
	struct host_thread *thread = calling_thread();
	main_log = 0;
	if (thread)
		thread->log_fd = thread->ordinal = 0;
}

void log_close(void)
{
	host_lock();
	if (main_log > 0)
		dr_close_file(main_log);
	// A process that ends may yet have a message, which must not begin a second folder.
	main_log = host.is_private && !host.is_detaching ? INVALID_FILE : 0;
	free(parent_folder);
	parent_folder = NULL;
	host_unlock();
}
