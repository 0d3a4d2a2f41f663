#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "process/launch.h"
#include "trace/client/endpoint.h"
#include "trace/service/server.h"

static const char usage[] =
	"usage: stylet service start [OPTION...] [-- COMMAND ARG...]\n"
	"       stylet service spawn [OPTION...]\n"
	"       stylet service stop [--instance ID]\n"
	"       stylet service status [--instance ID] [--format FORMAT]\n"
	"\n"
	"Runs a trace service for programs that use libstylet-trace, and writes a file for each.\n"
	"\n"
	"  start   run until stopped or interrupted; or for one command, and exit as it does\n"
	"  spawn   start in the background, and return when it is ready\n"
	"  stop    return when its files are complete\n"
	"  status  describe it; exit with 1 if it is not running\n"
	"\n"
	"  --instance ID       which service (default: $" INSTANCE_VARIABLE ", or \"default\")\n"
	"  --directory PATH    where the files go (default: here)\n"
	"  --buffer-size SIZE  what a thread fills before it calls the service (default: 256K)\n"
	"  --buffer-count N    how many a session starts with, and grows by (default: 16)\n"
	"  --memory SIZE       the cap on all sessions' buffers (default: 1G)\n"
	"  --entries-only      record no exits, and so no times\n"
	"  --drop              when the disk is behind, drop and count rather than wait\n"
	"  --format FORMAT     of status: text (the default) or json\n"
	"  --json              short for --format json\n"
	"\n"
	"example: stylet service spawn --directory traces && stylet service status && stylet service stop\n";

enum { EXIT_NOT_RUNNING = 1, MOST_POOL_BYTES = 1 << 30 };
enum { INSTANCE = 256, DIRECTORY, BUFFER_SIZE, BUFFER_COUNT, MEMORY, ENTRIES_ONLY, DROP };

struct service_request {
	const char *action;
	struct server_options server;
	bool configures, has_format, is_json;
	char **command; // or NULL
};

static bool take_setting(struct server_options *server, int option, struct error *err)
{
	uint64_t amount;
	switch (option) {
	case INSTANCE:
		server->instance = optarg;
		return true;
	case DIRECTORY:
		server->folder = optarg;
		return true;
	case BUFFER_SIZE:
		if (!parse_size("--buffer-size", optarg, PAGE_BYTES, MOST_POOL_BYTES / 2, &amount, err))
			return false;
		server->shape.buffer_bytes = ROUND_UP(amount, PAGE_BYTES);
		return true;
	case BUFFER_COUNT:
		return parse_count("--buffer-count", optarg, 2, QUEUE_MOST_BUFFERS,
				   &server->shape.buffer_count, err);
	case MEMORY:
		return parse_size("--memory", optarg, 2 * PAGE_BYTES, UINT64_C(1) << 40, &server->memory_cap,
				  err);
	case ENTRIES_ONLY:
		return server->entries_only = true;
	default:
		server->shape.drops = true;
		return true;
	}
}

static bool take_option(void *user, int option, struct error *err)
{
	struct service_request *request = user;
	if (option == OPTION_WORD) {
		if (request->action)
			return fail(err, "\"%s\" is one word too many; a command goes after --", optarg);
		request->action = optarg;
		return true;
	}
	if (is_format_option(option)) {
		request->has_format = true;
		return parse_format(option, optarg, &request->is_json, err);
	}
	request->configures |= option != INSTANCE;
	return take_setting(&request->server, option, err);
}

static int parse(struct service_request *request, int count, char **arguments)
{
	static const struct option options[] = { { "instance", required_argument, NULL, INSTANCE },
						 { "directory", required_argument, NULL, DIRECTORY },
						 { "buffer-size", required_argument, NULL, BUFFER_SIZE },
						 { "buffer-count", required_argument, NULL, BUFFER_COUNT },
						 { "memory", required_argument, NULL, MEMORY },
						 { "entries-only", no_argument, NULL, ENTRIES_ONLY },
						 { "drop", no_argument, NULL, DROP },
						 FORMAT_OPTIONS,
						 HELP_OPTION,
						 { 0 } };
	static const struct syntax syntax = {
		.usage = usage, .letters = "-:h", .long_options = options, .take = take_option
	};
	int status = parse_options(&syntax, request, count, arguments);
	request->command = optind < count ? arguments + optind : NULL;
	return status;
}

// Returns the folder's full path, to be freed; or NULL.
static char *check_options(const struct server_options *server, struct error *err)
{
	uint64_t pool_bytes = (uint64_t)server->shape.buffer_bytes * server->shape.buffer_count;
	if (pool_bytes > MOST_POOL_BYTES || pool_bytes > server->memory_cap) {
		fail(err,
		     "a session's %u buffers of %u bytes come to more than %s; lower --buffer-count or "
		     "--buffer-size",
		     server->shape.buffer_count, server->shape.buffer_bytes,
		     pool_bytes > MOST_POOL_BYTES ? "1G" : "--memory");
		return NULL;
	}
	scoped_memory char *inside = text_format("%s/.", server->folder);
	char *path = NULL;
	if ((mkdir(server->folder, 0777) < 0 && errno != EEXIST) || access(inside, W_OK) < 0 ||
	    !(path = realpath(inside, NULL)))
		fail_os(err, "cannot write traces to %s", server->folder);
	return path;
}

static void complain(const struct error *err)
{
	print_error(err);
}

// Signals arrive on the descriptor from here on.
static struct server *start(const struct server_options *options, int *signals_ret, struct error *err)
{
	sigset_t wanted;
	sigemptyset(&wanted);
	for (const int *number = (const int[]){ SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0 }; *number; number++) {
		struct sigaction action;
		// As under nohup.
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&wanted, *number);
	}
	sigaddset(&wanted, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	if ((*signals_ret = signalfd(-1, &wanted, SFD_CLOEXEC)) < 0) {
		fail_os(err, "cannot wait for signals");
		return NULL;
	}
	// A session takes four descriptors.
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	return server_start(options, err);
}

// Returns the signal, or 0 if a client asks for a stop.
static int wait_for_news(const struct server *server, int signals)
{
	struct pollfd waits[] = { { .fd = signals, .events = POLLIN },
				  { .fd = server ? server_stop_fd(server) : -1, .events = POLLIN } };
	struct signalfd_siginfo signal;
	TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
	return waits[0].revents && read(signals, &signal, sizeof(signal)) == sizeof(signal)
		       ? (int)signal.ssi_signo
		       : 0;
}

// While it waits for the disk, a further signal ends it.
static int finish(struct server *server)
{
	sigset_t impatient, before;
	sigemptyset(&impatient);
	sigaddset(&impatient, SIGINT);
	sigaddset(&impatient, SIGTERM);
	while (sigtimedwait(&impatient, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &impatient, &before);
	struct error err;
	bool is_complete = server_finish(server, &err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return is_complete ? 0 : print_error(&err);
}

static int serve(struct server *server, int signals)
{
	while (wait_for_news(server, signals) == SIGCHLD)
		continue;
	return finish(server);
}

static int run_alone(const struct server_options *options)
{
	struct error err;
	scoped_fd signals = -1;
	struct server *server = start(options, &signals, &err);
	return server ? serve(server, signals) : print_error(&err);
}

static int run_command(const struct server_options *options, char **command)
{
	struct error err;
	scoped_memory char *program = find_program(command[0], &err);
	if (!program) {
		print_error(&err);
		return err.number == ENOENT ? 127 : 126;
	}
	setenv(INSTANCE_VARIABLE, options->instance, true);
	struct launch launch;
	struct server *server;
	scoped_fd signals = -1;
	if (!launch_prepare(&launch, program, command, &err) || !(server = start(options, &signals, &err)))
		return print_error(&err);
	launch_go(&launch);
	int status;
	while (waitpid(launch.pid, &status, WNOHANG) != launch.pid) {
		// The terminal sends the others to the command as well.
		int news = wait_for_news(server, signals);
		if (news == SIGTERM || news == SIGHUP)
			kill(launch.pid, news);
		if (news == 0 && server) {
			finish(server);
			server = NULL;
		}
	}
	if (server)
		finish(server);
	if ((errno = launch_failure(&launch)) != 0 && !fail_os(&err, "cannot run %s", command[0]))
		print_error(&err);
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// Keeps nothing of its caller's: whoever reads a pipe that it inherited would wait for ever.
static int run_spawned(const struct server_options *options, int ready)
{
	setsid();
	close_all_but(STDERR_FILENO + 1, ready);
	struct error err;
	scoped_fd signals = -1;
	int nothing = open("/dev/null", O_RDWR);
	if ((nothing < 0 || chdir("/") < 0) && !fail_os(&err, "cannot go into the background"))
		return print_error(&err);
	struct server *server = start(options, &signals, &err);
	if (!server)
		return print_error(&err);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	close(nothing);
	send(ready, "", 1, MSG_NOSIGNAL);
	close(ready);
	return serve(server, signals);
}

static int spawn(const struct server_options *options)
{
	struct error err;
	int ends[2];
	pid_t child;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || (child = fork()) < 0) {
		fail_os(&err, "cannot start the trace service");
		return print_error(&err);
	}
	if (child == 0)
		return run_spawned(options, ends[1]);
	close(ends[1]);
	char ready;
	if (TEMP_FAILURE_RETRY(read(ends[0], &ready, 1)) == 1)
		return 0;
	int status = 0;
	if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		print_line("the trace service was killed before it was ready");
	return EXIT_OWN_FAILURE;
}

static int print_status(const char *instance, bool is_json)
{
	struct error err;
	scoped_memory char *text = server_ask_status(instance, &err);
	if (!text && err.number != ESRCH)
		return print_error(&err);
	scoped_memory char *printable = text_printable(text ? text : "state: not running\n", "\n");
	if (is_json) {
		struct json json = { .out = stdout };
		json_begin_object(&json, NULL);
		json_members_of_lines(&json, printable, (const char *[]){ "instance", NULL });
		json_end_object(&json);
	} else {
		fputs(printable, stdout);
	}
	int status = finish_printing();
	return status || text ? status : EXIT_NOT_RUNNING;
}

int command_service(int count, char **arguments)
{
	struct service_request request = { .server = { .folder = ".",
						       .shape = { DEFAULT_BUFFER_BYTES, DEFAULT_BUFFER_COUNT,
								  false },
						       .memory_cap = DEFAULT_MEMORY_CAP,
						       .complain = complain } };
	int status = parse(&request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	const char *action = request.action ? request.action : "";
	bool is_start = strcmp(action, "start") == 0, is_stop = strcmp(action, "stop") == 0;
	bool only_asks = is_stop || strcmp(action, "status") == 0;
	if (!is_start && !only_asks && strcmp(action, "spawn") != 0)
		return print_misuse("service", "say start, spawn, stop or status");
	if (request.command && !is_start)
		return print_misuse("service", "only start takes a command");
	if (request.has_format && (!only_asks || is_stop))
		return print_misuse("service", "only status takes --format");
	if (request.configures && only_asks)
		return print_misuse("service", "%s takes no option but --instance", action);

	// A command gets a service of its own, whatever else is running.
	struct server_options *server = &request.server;
	scoped_memory char *own_instance = text_format("command-%d", getpid());
	if (!server->instance)
		server->instance = request.command ? own_instance : instance_or_default(NULL);
	struct error err;
	if (is_stop)
		return server_ask_stop(server->instance, &err) ? 0 : print_error(&err);
	if (only_asks)
		return print_status(server->instance, request.is_json);
	scoped_memory char *folder = check_options(server, &err);
	if (!(server->folder = folder))
		return print_error(&err);
	if (request.command)
		return run_command(server, request.command);
	return is_start ? run_alone(server) : spawn(server);
}
