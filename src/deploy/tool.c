#include "deploy/tool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "deploy/lines.h"
#include "deploy/options.h"

#define SUFFIX ".drrun64"

static const char *const line_names[] = { "CLIENT_ABS",   "CLIENT_REL",      "CLIENT64_ABS",
					  "CLIENT64_REL", "CLIENT32_ABS",    "CLIENT32_REL",
					  "FRONTEND_ABS", "FRONTEND_REL",    "DR_OP",
					  "TOOL_OP",      "TOOL_OP_DR_PATH", "TOOL_OP_DR_BUNDLE",
					  "USER_NOTICE" };

struct reading {
	struct tool *tool;
	const char *root;
	word_list *runtime_words;
	word_list option; // a runtime option whose value is still to come
};

static bool check_form(const struct line *line, struct error *err)
{
	struct suggestion near = { .wanted = line->name };
	for (size_t i = 0; i < COUNT(line_names); i++) {
		if (strcmp(line->name, line_names[i]) == 0)
			return line->value || strcmp(line->name, "TOOL_OP_DR_PATH") == 0 ||
			       fail(err, "%s needs an = and a value", line->name);
		suggestion_offer(&near, line_names[i]);
	}
	return near.best ? fail(err, "unknown line %.80s; did you mean %s?", line->name, near.best)
			 : fail(err, "unknown line %.80s; a comment begins with #", line->name);
}

static bool read_path(struct reading *reading, const struct line *line, struct error *err)
{
	struct tool *tool = reading->tool;
	char **path = *line->name == 'F'         ? &tool->front_end
		      : strstr(line->name, "32") ? &tool->client_32_bit
						 : &tool->client;
	if (!*line->value)
		return fail(err, "%s needs a path", line->name);
	free(*path);
	*path = strstr(line->name, "_REL") ? text_format("%s/%s", reading->root, line->value)
					   : text_copy(line->value);
	// Front ends count their arguments, so a 32-bit client that is not there still has a place.
	if (path == &tool->client_32_bit && access(*path, F_OK) < 0)
		**path = 0;
	if (tool->front_end && path != &tool->front_end)
		words_add(&tool->arguments, *path);
	return true;
}

static bool check_option(struct reading *reading, struct error *err)
{
	struct runtime_options checked;
	bool is_right = options_parse(&checked, &reading->option, err);
	words_free(&reading->option);
	return is_right;
}

static bool read_option(struct reading *reading, const char *word, struct error *err)
{
	words_add(reading->runtime_words, word);
	words_add(&reading->option, word);
	return (reading->option.count == 1 && option_takes_value(word)) || check_option(reading, err);
}

static bool read_line(struct reading *reading, const struct line *line, struct error *err)
{
	struct tool *tool = reading->tool;
	if (!check_form(line, err))
		return false;
	if (strstr(line->name, "_ABS") || strstr(line->name, "_REL"))
		return read_path(reading, line, err);
	if (strcmp(line->name, "TOOL_OP_DR_PATH") == 0) {
		words_add(&tool->arguments, reading->root);
		return true;
	}
	if (!*line->value)
		return true;
	if (strcmp(line->name, "DR_OP") == 0)
		return read_option(reading, line->value, err);
	words_add(strcmp(line->name, "USER_NOTICE") == 0 ? &tool->notices : &tool->arguments, line->value);
	if (strcmp(line->name, "TOOL_OP_DR_BUNDLE") != 0)
		return true;
	tool->has_bundle = true;
	char *bundle = words_join(reading->runtime_words->items, reading->runtime_words->count, true, err);
	return bundle && vector_push(&tool->arguments, bundle);
}

bool tool_read(struct tool *tool_ret, const char *folder, const char *name, const char *root,
	       word_list *runtime_words, struct error *err)
{
	*tool_ret = (struct tool){ 0 };
	scoped_memory char *path = text_format("%s/%s" SUFFIX, folder, name);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 && errno == ENOENT) {
		scoped_memory char *names = tool_names(folder);
		return fail(err, "there is no tool file %s; that folder has %s", path,
			    *names ? names : "no tools");
	}
	if (fd < 0)
		return fail_os(err, "cannot read %s", path);
	scoped_lines lines = { 0 };
	if (!lines_read(&lines, fd, path, err))
		return false;
	struct reading reading = { .tool = tool_ret, .root = root, .runtime_words = runtime_words };
	unsigned last_option = 0;
	vector_each(line, &lines) {
		if (!read_line(&reading, line, err)) {
			words_free(&reading.option);
			return fail_within(err, "%s:%u", path, line->number);
		}
		if (strcmp(line->name, "DR_OP") == 0)
			last_option = line->number;
	}
	if (!check_option(&reading, err))
		return fail_within(err, "%s:%u", path, last_option);
	return tool_ret->client || tool_ret->front_end ||
	       fail(err, "%s names no 64-bit client and no front end; add a line such as CLIENT_REL=PATH",
		    path);
}

void tool_free(struct tool *tool)
{
	free(tool->client);
	free(tool->client_32_bit);
	free(tool->front_end);
	words_free(&tool->arguments);
	words_free(&tool->notices);
}

static int is_tool_file(const struct dirent *entry)
{
	return fnmatch("*" SUFFIX, entry->d_name, FNM_PERIOD) == 0;
}

char *tool_names(const char *folder)
{
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_tool_file, alphasort);
	char *names = text_copy("");
	for (int i = 0; i < count; i++) {
		scoped_memory char *before = names;
		const char *file = entries[i]->d_name;
		names = text_format("%s%s%.*s", before, i ? ", " : "", (int)(strlen(file) - strlen(SUFFIX)),
				    file);
		free(entries[i]);
	}
	free(entries);
	return names;
}
