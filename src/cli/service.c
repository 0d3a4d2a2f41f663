#include <sys/stat.h>

#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/serving.h"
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
		return serve_command(server, request.command);
	return is_start ? serve_until_stopped(server) : serve_in_background(server);
}
