// The runtime's messages, and the log files.
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "client/api/internal.h"
#include "client/host/core/lock.h"

// The files have DynamoRIO's names. After this line a browser takes all as text.
#define LOG_HEADING "<plaintext>\n"

enum { MISUSE_STATUS = 125, DEFAULT_STDERR_MASK = SEVERITY_WARNING | SEVERITY_ERROR | SEVERITY_CRITICAL };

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
	return *given != '/' && dr_get_current_directory(here, sizeof(here))
		       ? text_format("%s/%s", here, given)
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
		folder = text_format("%s/%s.%03u", parent_folder, dr_get_application_name(), number);
		result = RAW(mkdir, folder, 0777);
	}
	if (result == 0)
		main_log = create_log(dr_get_application_name(), 0, dr_get_process_id());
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
		struct api_thread *state = api_of(drcontext);
		file = state->log_fd ?: create_log("log", state->ordinal, dr_get_thread_id(drcontext));
		state->log_fd = file;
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
	if (api_of(thread)->log_fd > 0)
		dr_close_file(api_of(thread)->log_fd);
	api_of(thread)->log_fd = INVALID_FILE;
}

void log_after_fork(void)
{
	struct host_thread *thread = calling_thread();
	main_log = 0;
	if (thread)
		api_of(thread)->log_fd = api_of(thread)->ordinal = 0;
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

// Until its options are read, a host has neither a stage nor masks.
static uint64_t stderr_mask(void)
{
	return host.stage == HOST_ABSENT ? DEFAULT_STDERR_MASK : host.settings.options.stderr_mask;
}

bool dr_is_notify_on(void)
{
	return stderr_mask();
}

static void await_user(void)
{
	if (host.settings.options.pause_via_loop) {
		dr_fprintf(files_error_stream(), "stylet: process %d waits for a debugger\n",
			   dr_get_process_id());
		static volatile bool is_paused = true; // for the debugger to clear
		while (is_paused)
			dr_sleep(100);
		return;
	}
	dr_fprintf(files_error_stream(), "stylet: press Enter to go on\n");
	for (char key = 0; key != '\n' && dr_read_file(STDIN, &key, 1) == 1;)
		continue;
}

static __attribute__((noinline)) void tell(enum severity severity, bool is_signed, const char *format,
					   va_list arguments)
{
	scoped_formatted out;
	format_text(&out, format, arguments);
	char *line = text_printable(out.text ?: format, "\n");
	const char *signature = is_signed ? clients_signature() : "";
	bool waits = host.settings.options.msgbox_mask & severity;
	if (waits || stderr_mask() & severity)
		dr_fprintf(files_error_stream(), "stylet: %s%s\n", line, signature);
	dr_log(NULL, DR_LOG_ALL, 1, "%s\n", line);
	free(line);
	if (waits)
		await_user();
}

void host_tell(enum severity severity, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	tell(severity, false, format, arguments);
	va_end(arguments);
}

void host_misuse(const char *format, ...)
{
	// A quick callback still has the program's %fs.
	if (calling_thread())
		thread_open();
	va_list arguments;
	va_start(arguments, format);
	tell(SEVERITY_CRITICAL, true, format, arguments);
	va_end(arguments);
	dr_abort_with_code(MISUSE_STATUS);
}
