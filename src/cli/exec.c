#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "deploy/config.h"
#include "deploy/paths.h"
#include "deploy/settings.h"
#include "frontends/supervise.h"
#include "process/launch.h"

static const char usage[] =
	"usage: stylet exec [OPTION...] [-c CLIENT.so [ARGUMENT...]] -- COMMAND [ARGUMENT...]\n"
	"       stylet exec [OPTION...] -p PID [-c CLIENT.so [ARGUMENT...]]\n"
	"\n"
	"Runs a C client inside a command and its children, or puts one into a process and returns.\n"
	"`stylet nudge` signals the client, and `stylet detach` takes it out.\n"
	"\n"
	"  --engine patch|cache        patch the program in place, or run it from the code cache\n"
	"  --stats                     print counters at exit\n"
	"  --format FORMAT             of those: text (the default) or json\n"
	"  --json                      short for --format json\n"
	"\n"
	"example: stylet exec --engine cache --stats -- ls\n"
	"example: stylet exec -c libcount_calls.so libc.so.6 malloc -- ls\n"
	"\n";

struct exec_request {
	word_list runtime_words, client_words;
	const char *client;
	pid_t pid;
	char **command;
	bool wants_help, is_json;
};

static void request_free(struct exec_request *request)
{
	words_free(&request->runtime_words);
	words_free(&request->client_words);
}

static bool read_valued(struct exec_request *request, const char *option, const char *value,
			struct error *err)
{
	if (!value)
		return fail(err, "%s needs a value", option);
	if (strcmp(option, "-p") == 0)
		return parse_pid(value, &request->pid, err);
	if (strcmp(option, "--format") == 0)
		return parse_format(OPTION_FORMAT, value, &request->is_json, err);
	if (strcmp(option, "-c") == 0) {
		request->client = value;
	} else if (strcmp(option, "--engine") == 0) {
		if (strcmp(value, "patch") != 0 && strcmp(value, "cache") != 0)
			return fail(err, "--engine needs patch or cache, not \"%s\"", value);
		words_add(&request->runtime_words, "-mode");
		words_add(&request->runtime_words, *value == 'p' ? "probe" : "code");
	} else {
		words_add(&request->runtime_words, option);
		vector_push(&request->runtime_words,
			    strcmp(option, "-logdir") == 0 ? path_absolute(value) : text_copy(value));
	}
	return true;
}

// It may be the value of a mistyped option.
static bool fail_at_bare_word(const struct exec_request *request, const char *word, struct error *err)
{
	struct runtime_options checked;
	return options_parse(&checked, &request->runtime_words, err) &&
	       fail(err, "put -- before the command %s", word);
}

static bool read_request(struct exec_request *request, char **words, struct error *err)
{
	for (const char *word; (word = *words++) && !request->command;) {
		bool is_right = true;
		if (strcmp(word, "--") == 0)
			request->command = words;
		else if (request->client)
			words_add(&request->client_words, word);
		else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "-help") == 0)
			return (request->wants_help = true);
		else if (strncmp(word, "--engine=", 9) == 0)
			is_right = read_valued(request, "--engine", word + 9, err);
		else if (strncmp(word, "--format=", 9) == 0)
			is_right = read_valued(request, "--format", word + 9, err);
		else if (strcmp(word, "--json") == 0)
			request->is_json = true;
		else if (strcmp(word, "--engine") == 0 || strcmp(word, "--format") == 0 ||
			 strcmp(word, "-p") == 0 || strcmp(word, "-c") == 0 || option_takes_value(word))
			is_right = read_valued(request, word, *words++, err);
		else if (*word == '-')
			words_add(&request->runtime_words, word + (strcmp(word, "--stats") == 0));
		else
			is_right = fail_at_bare_word(request, word, err);
		if (!is_right)
			return false;
	}
	if (request->is_json)
		words_add(&request->runtime_words, "-stats_json");
	bool has_command = request->command && *request->command;
	return has_command != (request->pid != 0) ||
	       fail(err, "give either -p PID, before -c, or a command after --");
}

static int fail_to_start(const struct error *err)
{
	print_error(err);
	return !err->number ? EXIT_OWN_FAILURE : err->number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_command(char **command, const struct host_order *order)
{
	struct error err;
	struct launch child;
	struct ending ending;
	scoped_memory char *path = find_program(*command, &err);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!path || !child_hold(&child, path, command, &err) || !supervise(&child, order, 0, &ending, &err))
		return fail_to_start(&err);
	await_followed();
	return ending.status;
}

int command_exec(int count, char **arguments)
{
	(void)count;
	__attribute__((cleanup(request_free))) struct exec_request request = { 0 };
	scoped_settings settings = { 0 };
	struct error err;
	if (!read_request(&request, arguments + 1, &err))
		return print_misuse("exec", "%s", err.message);
	if (request.wants_help) {
		scoped_memory char *options = options_help();
		printf("%s%s", usage, options);
		return finish_printing();
	}
	if (!settings_add_words(&settings, &request.runtime_words, &err) ||
	    (request.client &&
	     !settings_add_client_words(&settings, request.client, &request.client_words, false, &err)))
		return print_error(&err);
	scoped_memory char *text = settings_text(&settings, &err);
	scoped_memory char *root = path_from_executable("../dynamorio");
	scoped_memory char *folder = config_folder_in(environ);
	if (!text || !settings_check_clients(&settings, &err) || !check_root(root, &err))
		return print_error(&err);
	struct host_order order = { .root = root, .options = text, .config_folder = folder ?: "" };
	if (!request.command || !*request.command)
		return host_attach(request.pid, &order, &err) ? 0 : print_error(&err);
	order.failure_status = EXIT_OWN_FAILURE;
	return run_command(request.command, &order);
}
