#include "frontends/commands/launching.h"

#include <string.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "deploy/paths.h"
#include "deploy/registration.h"
#include "frontends/commands/messages.h"
#include "frontends/supervise.h"
#include "process/launch.h"
#include "process/mappings.h"

// DynamoRIO's status for a time limit, which scripts test for.
enum { EXIT_TIME_LIMIT = 9 };

static const struct request *request;
static enum command command;
static struct error err;

static void must(bool succeeded)
{
	if (!succeeded)
		quit_with_error(&err);
}

static int64_t time_limit_ns(const struct flags *flags)
{
	enum { MOST = 1000000 };
	uint64_t seconds = flags->seconds ? decimal_argument("-s", *flags->seconds, 0, MOST * 1000) : 0;
	seconds += flags->minutes ? decimal_argument("-m", *flags->minutes, 0, MOST) * 60 : 0;
	seconds += flags->hours ? decimal_argument("-h", *flags->hours, 0, MOST) * 3600 : 0;
	return (int64_t)seconds * NS_PER_SECOND;
}

static void write_pid_file(pid_t pid)
{
	if (!request->flags.pidfile)
		return;
	const char *path = *request->flags.pidfile;
	scoped_file file = fopen(path, "we");
	must((file && fprintf(file, "%d\n", pid) > 0 && fflush(file) == 0) ||
	     fail_os(&err, "cannot write %s", path));
}

static const struct host_order *order_for(const char *program, pid_t pid)
{
	scoped_memory char *library = NULL;
	scoped_memory char *configured =
		command == DRINJECT ? settings_for_launch(program, pid, &library, &err) : text_copy("");
	scoped_memory char *given = configured ? settings_text(&request->settings, &err) : NULL;
	must(given != NULL);
	static struct host_order order = { .failure_status = EXIT_FAILURE };
	order.root = request->root;
	order.options = text_format("%s%s%s", configured, *configured && *given ? " " : "", given);
	order.config_folder = config_folder_in(environ) ?: "";
	scoped_settings settings;
	must(settings_parse(&settings, order.options, &err));
	must(request->flags.nocheck ||
	     (check_root(order.root, &err) && settings_check_clients(&settings, &err)));
	tell_information("process %d runs %s with the installation %s and the options %s", pid, program,
			 order.root, order.options);
	if (request->flags.attach)
		order.failure_status = 0;
	return &order;
}

// For a program that links the runtime. Returns the folder in which it will look for its configuration.
static char *ask_to_start_itself(void)
{
	char *folder = config_folder_to_write(false, true, &err);
	must(folder != NULL);
	must((setenv("DYNAMORIO_TAKEOVER_IN_INIT", "1", true) == 0 &&
	      setenv("DYNAMORIO_HOME", request->root, true) == 0) ||
	     fail_os(&err, "cannot set a variable"));
	return folder;
}

static void configure_once(const char *folder, const char *program, pid_t pid)
{
	scoped_registration registration = { 0 };
	scoped_memory char *real = realpath(program, NULL), *name = config_name(real ?: program, pid);
	registration_start(&registration, request->root, false, true);
	must(settings_add_text(&registration.settings, order_for(program, pid)->options, &err) &&
	     registration_write(&registration, folder, name, &err));
}

static char **front_end_command(void)
{
	static word_list words;
	vector_each(word, &request->front_end)
		words_add(&words, *word);
	words_add(&words, "--");
	for (char **word = request->program; *word; word++)
		words_add(&words, *word);
	tell_information("the tool's front end is %s", words.items[0]);
	return words_array(&words);
}

static _Noreturn void attach(const struct flags *flags, int64_t limit_ns)
{
	if (*request->program || flags->no_inject || flags->killpg || flags->mem)
		quit_with_misuse("-attach goes with no program, -no_inject, -killpg or -mem");
	pid_t pid = pid_argument("-attach", *flags->attach);
	scoped_memory char *program = proc_link(live_thread(pid), "exe");
	if (program)
		strip_deleted(program);
	must(host_attach(pid, order_for(program ?: "", pid), &err));
	write_pid_file(pid);
	if (flags->no_wait || await_end(pid, (uint64_t)(limit_ns / NS_PER_MS)))
		exit(0);
	tell_warning("the time limit has passed; killing the program");
	kill(pid, SIGKILL);
	exit(flags->exit0 ? 0 : EXIT_TIME_LIMIT);
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static _Noreturn void wait_for(struct launch *child, const struct host_order *order, int64_t limit_ns)
{
	struct ending ending;
	int64_t start = monotonic_ns();
	must(supervise(child, order, limit_ns, &ending, &err));
	if (ending.ran_out_of_time)
		tell_warning("the time limit has passed; the program was killed");
	if (request->flags.stats || request->flags.mem)
		fprintf(stderr, "%.2fuser %.2fsystem %.2felapsed %ldmaxresident_kb\n",
			seconds_of(ending.usage.ru_utime), seconds_of(ending.usage.ru_stime),
			(double)(monotonic_ns() - start) / NS_PER_SECOND, ending.usage.ru_maxrss);
	exit(request->flags.exit0 ? 0 : ending.ran_out_of_time ? EXIT_TIME_LIMIT : ending.status);
}

void launch_request(const struct request *given, enum command launcher)
{
	request = given;
	command = launcher;
	const struct flags *flags = &request->flags;
	int64_t limit_ns = time_limit_ns(flags);
	bool waits = limit_ns || flags->exit0 || flags->stats || flags->mem || flags->killpg;
	if (flags->no_wait && (limit_ns || flags->mem))
		quit_with_misuse("-no_wait goes with no time limit or -mem");
	if (request->front_end.count && flags->attach)
		quit_with_misuse("a tool with a front end cannot -attach; see the tool's own options");
	if (flags->attach)
		attach(flags, limit_ns);
	if (!*request->program && !request->front_end.count)
		quit_with_misuse("there is no program to run; put one after --");

	char **arguments = request->front_end.count ? front_end_command() : request->program;
	scoped_memory char *path = find_program(*arguments, &err);
	must(path != NULL);
	bool configures = flags->no_inject && !request->front_end.count;
	scoped_memory char *folder = configures ? ask_to_start_itself() : NULL;

	struct launch child = { .pid = getpid() };
	if (waits || flags->no_wait)
		must(child_hold(&child, path, arguments, &err));
	if (flags->killpg)
		must(setpgid(child.pid, child.pid) == 0 || fail_os(&err, "cannot make a process group"));
	const struct host_order *order =
		flags->no_inject || request->front_end.count ? NULL : order_for(path, child.pid);
	write_pid_file(child.pid);
	if (configures)
		configure_once(folder, path, child.pid);
	if (waits && !flags->no_wait)
		wait_for(&child, order, limit_ns);
	must(flags->no_wait ? child_release(&child, order, &err)
			    : start_in_place(path, arguments, order, &err));
	exit(0);
}
