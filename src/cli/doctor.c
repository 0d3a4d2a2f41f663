// Tries what Stylet needs of a machine, and says what to do about the rest.
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "control/perf_events.h"
#include "deploy/paths.h"
#include "process/access.h"
#include "process/machine.h"

static const char usage[] =
	"usage: stylet doctor [--format FORMAT]\n"
	"\n"
	"Says what this machine allows you, and what to do about the rest. Exits with 1 if no program\n"
	"can be probed at all. STYLET_CLOCK=tsc or STYLET_CLOCK=kernel chooses the probes' clock.\n"
	"\n" FORMAT_USAGE "\n"
	"example: stylet doctor\n";

static struct json json; // has no stream if the findings are text

// `advice` is NULL if all is well.
static void print_finding(const char *subject, const char *advice)
{
	if (json.out) {
		json_begin_object(&json, NULL);
		json_text(&json, "subject", subject);
		json_flag(&json, "ok", !advice);
		json_text(&json, "advice", advice);
		json_end_object(&json);
		return;
	}
	scoped_memory char *shown = text_printable(advice ? advice : "", "");
	printf("%-28s%s%s\n", subject, advice ? "no: " : "yes", shown);
}

static bool examine(const char *subject, bool (*check)(struct error *err))
{
	struct error err;
	bool ok = check(&err);
	print_finding(subject, ok ? NULL : err.message);
	return ok;
}

static bool examine_machine(void)
{
	bool ok = examine("the kernel", machine_check_kernel);
	ok &= examine("the CPU", machine_check_cpu);
	return examine("/proc", machine_check_proc) && ok;
}

static bool examine_ptrace(void)
{
	bool can_launch = examine("launching a program", machine_try_patching);
	print_finding(
		"attaching to your processes",
		!can_launch ? "see above"
		: yama_scope() > 0 && geteuid() != 0
			? "Yama allows only descendants; run as root, or set kernel.yama.ptrace_scope to 0"
			: NULL);
	return can_launch;
}

static void examine_event(const char *subject, const struct probe_point *point)
{
	struct error err;
	print_finding(subject, perf_events_can_open(point, &err) ? NULL : err.message);
}

static void examine_perf_events(void)
{
	char profile[] = "timer.profile", cycles[] = "perf.hw.cpu_cycles";
	examine_event("watches in hardware", &(struct probe_point){ .kind = POINT_WATCH });
	examine_event("samples by time",
		      &(struct probe_point){
			      .kind = POINT_SAMPLE,
			      .text = profile,
			      .sample = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 1000000, false } });
	examine_event("samples by CPU counters",
		      &(struct probe_point){
			      .kind = POINT_SAMPLE,
			      .text = cycles,
			      .sample = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 1000000, false } });
}

static void examine_clients(void)
{
	struct error err;
	scoped_memory char *root = path_from_executable("../dynamorio");
	print_finding("C clients",
		      machine_check_clients(&err) && check_root(root, &err) ? NULL : err.message);
}

static bool check_quick_clock(struct error *err)
{
	struct clock_keeper clock;
	return clock_choose(&clock, err) &&
	       (clock.is_counter ||
		fail(err, "%s, so probes ask the kernel for the time, which is right but slower",
		     getenv("STYLET_CLOCK") ? "STYLET_CLOCK is set"
					    : "the kernel's clock source is not the TSC"));
}

static bool can_load(const char *library)
{
	void *handle = dlopen(library, RTLD_LAZY);
	return handle && dlclose(handle) == 0;
}

static void examine_debug_files(void)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	print_finding("debug files installed", access("/usr/lib/debug/.build-id", X_OK) == 0
						       ? NULL
						       : "variables of stock programs need their -dbg or "
							 "-dbgsym packages, such as libc6-dbg");
	print_finding("debug files from a server",
		      !servers || !*servers            ? "set DEBUGINFOD_URLS to your distribution's server"
		      : can_load("libdebuginfod.so.1") ? NULL
						       : "install libdebuginfod1");
}

static void print_heading(void)
{
	struct utsname system;
	uname(&system);
	if (!json.out) {
		printf("stylet " STYLET_VERSION " on Linux %s, as user %u\n\n", system.release, geteuid());
		return;
	}
	json_begin_object(&json, NULL);
	json_text(&json, "version", STYLET_VERSION);
	json_text(&json, "kernel", system.release);
	json_count(&json, "user", geteuid());
	json_begin_array(&json, "findings");
}

int command_doctor(int count, char **arguments)
{
	bool is_json;
	int status = parse_format_only(usage, count, arguments, &is_json);
	if (status != KEEP_GOING)
		return status;
	json.out = is_json ? stdout : NULL;
	print_heading();
	bool can_probe = examine_machine() && examine_ptrace();
	examine_perf_events();
	examine("the quick clock", check_quick_clock);
	examine_clients();
	examine_debug_files();
	print_finding("export to SQLite", can_load("libsqlite3.so.0") ? NULL : "install libsqlite3-0");
	print_finding("serving metrics", can_load("libmicrohttpd.so.12") ? NULL : "install libmicrohttpd12");
	if (is_json) {
		json_end_array(&json);
		json_end_object(&json);
	}
	return finish_printing() ?: !can_probe;
}
