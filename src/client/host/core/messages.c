// What the host has to say: on standard error, and in the log.
#include "base/clock.h"
#include "base/text.h"
#include "client/boot/raw.h"
#include "client/host/core/descriptors.h"
#include "client/host/core/format.h"
#include "client/host/core/log.h"

enum { MISUSE_STATUS = 125, DEFAULT_STDERR_MASK = SEVERITY_WARNING | SEVERITY_ERROR | SEVERITY_CRITICAL };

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
		dr_fprintf(descriptors_error_stream(), "stylet: process %d waits for a debugger\n",
			   (int)RAW(getpid));
		static volatile bool is_paused = true; // for the debugger to clear
		while (is_paused)
			RAW(nanosleep, &(struct timespec){ .tv_nsec = 100 * NS_PER_MS }, 0);
		return;
	}
	dr_fprintf(descriptors_error_stream(), "stylet: press Enter to go on\n");
	for (char key = 0; key != '\n' && dr_read_file(STDIN, &key, 1) == 1;)
		continue;
}

static const char *clients_signature(void)
{
	static char text[sizeof(host.signature) + 32];
	snprintf(text, sizeof(text), " (in %s%s%s%s)", host.signature.name, host.signature.version,
		 host.signature.report_to[0] ? "; see " : "", host.signature.report_to);
	return host.signature.name[0] ? text : "";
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
		dr_fprintf(descriptors_error_stream(), "stylet: %s%s\n", line, signature);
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
	host_abort(MISUSE_STATUS);
}
