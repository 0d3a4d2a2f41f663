#include "frontends/commands/request.h"

#include <string.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "deploy/paths.h"
#include "deploy/tool.h"
#include "frontends/commands/messages.h"

static struct request request;
static enum command command;
static word_list runtime_words;
static struct error err;

static void must(bool succeeded)
{
	if (!succeeded)
		quit_with_error(&err);
}

static bool is(const char *word, const char *wanted)
{
	return word && strcmp(word, wanted) == 0;
}

static bool begins_client(const char *word)
{
	return is(word, "-c") || is(word, "-c32") || is(word, "-c64") || is(word, "-t");
}

// Flags that may be given many times.
static void take_repeatable(struct flags *flags)
{
	if (flags->ops)
		must(words_split(&runtime_words, *flags->ops, &err));
	if (flags->client) {
		scoped_memory char *path = path_absolute(flags->client[0]);
		must(settings_add_client(&request.settings, client_id_argument(flags->client[1]), path,
					 flags->client[2], false, &err));
	}
	flags->ops = flags->client = NULL;
}

static char **read_flags(char **words)
{
	while (*words && **words == '-' && !is(*words, "--") && !begins_client(*words)) {
		int taken = flag_read(&request.flags, command, words);
		take_repeatable(&request.flags);
		if (taken) {
			words += taken;
			continue;
		}
		if (command == DRINJECT)
			quit_with_misuse("there is no flag %s, and runtime options come from drconfig",
					 *words);
		words_add(&runtime_words, *words);
		if (option_takes_value(*words++) && *words)
			words_add(&runtime_words, *words++);
	}
	return words;
}

// DynamoRIO's manual writes a word with spaces as \"two words\", which a shell hands over in pieces. Returns
// how many words make up such a one, or 0.
static size_t quoted_pieces(char **words)
{
	for (size_t i = 0; **words == '"' && words[i] && !is(words[i], "--"); i++) {
		const char *quote = strchr(words[i] + (i == 0), '"');
		if (quote)
			return quote[1] ? 0 : i + 1;
	}
	return 0;
}

// Up to and past the next --.
static char **read_arguments(char **words, word_list *arguments)
{
	while (*words && !is(*words, "--")) {
		size_t pieces = request.front_end.count ? 0 : quoted_pieces(words);
		char *word = text_copy(*words++ + (pieces != 0));
		for (size_t i = 1; i < pieces; i++) {
			scoped_memory char *before = word;
			word = text_format("%s %s", before, *words++);
		}
		if (pieces)
			word[strlen(word) - 1] = 0;
		vector_push(arguments, word);
	}
	return words + (*words != NULL);
}

static char *tool_folder(void)
{
	return request.flags.tool_dir ? text_copy(*request.flags.tool_dir)
				      : text_format("%s/tools", request.root);
}

static char **read_tool(const char *name, char **words)
{
	scoped_memory char *folder = tool_folder();
	size_t given = runtime_words.count;
	scoped_tool tool;
	must(tool_read(&tool, folder, name, request.root, &runtime_words, &err));
	vector_each(notice, &tool.notices)
		tell_warning(*notice);
	if (tool.front_end) {
		if (command != DRRUN)
			quit_with_misuse("the tool %s has a front end, so only drrun can run it", name);
		if (given && !tool.has_bundle)
			tell_warning(
				"this tool's front end takes no runtime options, so they have no effect");
		words_add(&request.front_end, tool.front_end);
		vector_each(argument, &tool.arguments)
			words_add(&request.front_end, *argument);
		return read_arguments(words, &request.front_end);
	}
	words = read_arguments(words, &tool.arguments);
	must(settings_add_client_words(&request.settings, tool.client, &tool.arguments, false, &err));
	if (tool.client_32_bit && *tool.client_32_bit)
		must(settings_add_client_words(&request.settings, tool.client_32_bit, &tool.arguments, true,
					       &err));
	return words;
}

static char **read_client(char **words)
{
	const char *flag = words[0], *name = words[1];
	if (command == DRINJECT)
		quit_with_misuse("%s is a flag of drrun and drconfig", flag);
	if (!name || is(name, "--"))
		quit_with_misuse("%s needs %s", flag, is(flag, "-t") ? "a tool's name" : "a client's path");
	if (request.settings.clients.count)
		quit_with_misuse("%s cannot follow another client; give each by -client, or -c32 before -c64",
				 flag);
	if (is(flag, "-t"))
		return read_tool(name, words + 2);
	scoped_words arguments = { 0 };
	words = read_arguments(words + 2, &arguments);
	must(settings_add_client_words(&request.settings, name, &arguments, is(flag, "-c32"), &err));
	if (is(flag, "-c32") && !is(*words, "-c64"))
		quit_with_misuse(
			"-c32 and its arguments must be followed by -- -c64, since programs run as 64-bit");
	return words;
}

static char *chosen_root(const struct flags *flags)
{
	if (!flags->use_dll)
		return flags->root ? path_absolute(*flags->root) : path_from_executable("..");
	bool is_debug;
	scoped_memory char *library = path_absolute(*flags->use_dll);
	char *root = root_of_library(library, &is_debug);
	if (!root)
		quit_with_misuse("-use_dll needs a path that ends in lib64/release/libdynamorio.so");
	return root;
}

static _Noreturn void quit_with_help(const char *usage, int status)
{
	printf("%s\n", usage);
	flags_print(command);
	if (command != DRINJECT) {
		scoped_memory char *folder = tool_folder(), *tools = tool_names(folder),
				   *options = options_help();
		printf("\nTools for -t: %s\n\n%s", *tools ? tools : "none", options);
	}
	fputs("\nConfiguration files are in $DYNAMORIO_CONFIGDIR/.dynamorio, or else $HOME/.dynamorio, and "
	      "in\n"
	      "/etc/dynamorio. Where none sets them, drinject reads DYNAMORIO_OPTIONS and "
	      "DYNAMORIO_LOGDIR.\n",
	      stdout);
	quit_after_printing(status);
}

static void apply_common_flags(const struct flags *flags)
{
	verbosity = flags->verbose ? VERBOSE : flags->quiet ? QUIET : NORMAL;
	if (flags->version)
		quit_with_version();
	if (flags->bits_32)
		quit_with_misuse("-32 is not supported: Stylet runs 64-bit programs only");
	if (flags->stats)
		words_add(&runtime_words, "-stats");
	if (!flags->logdir)
		return;
	scoped_memory char *logdir = path_absolute(*flags->logdir);
	struct stat folder;
	if (stat(logdir, &folder) < 0 || !S_ISDIR(folder.st_mode))
		quit_with_misuse("-logdir needs a folder that exists, not %s", logdir);
	words_add(&runtime_words, "-logdir");
	words_add(&runtime_words, logdir);
}

const struct request *request_read(enum command reader, char **arguments, const char *usage)
{
	command = reader;
	char **words = read_flags(arguments + 1);
	request.root = chosen_root(&request.flags);
	if (request.flags.help || !arguments[1])
		quit_with_help(usage, request.flags.help ? 0 : EXIT_FAILURE);
	apply_common_flags(&request.flags);
	if (is(*words, "--"))
		words++;
	else
		while (begins_client(*words) && !request.front_end.count)
			words = read_client(words);
	request.program = words;
	must(settings_add_words(&request.settings, &runtime_words, &err));
	struct runtime_options checked;
	if (!options_parse(&checked, &request.settings.words, &err))
		quit_with_misuse("%s", err.message);
	return &request;
}
