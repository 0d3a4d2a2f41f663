// Which settings a program gets. Each variable comes whole from the first of these that sets it: the
// program's own file (for one run, else local, else global), the default file (local, else global), and the
// parent or the environment.
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "deploy/config.h"
#include "deploy/settings.h"
#include "process/launch.h"

#define DEFAULT_CONFIG "default.0config64"

struct sources {
	line_list own, defaults;
	bool has_own, has_defaults;
};

#define scoped_sources __attribute__((cleanup(sources_free))) struct sources

static void sources_free(struct sources *sources)
{
	lines_free(&sources->own);
	lines_free(&sources->defaults);
}

static bool read_unless_found(line_list *lines, bool *is_found, const char *folder, const char *name,
			      struct error *err)
{
	if (*is_found || !folder)
		return true;
	*is_found = config_read(lines, folder, name, err);
	return *is_found || err->number == ENOENT;
}

static void add_names(word_list *names, const char *path)
{
	scoped_memory char *real = realpath(path, NULL);
	words_add(names, basename(path));
	if (real && strcmp(basename(real), basename(path)) != 0)
		words_add(names, basename(real));
}

// A link's name comes before its target's, and a script's before its interpreter's.
static void names_of(const char *program, word_list *names)
{
	scoped_memory char *interpreter = find_interpreter(program);
	add_names(names, program);
	if (strcmp(interpreter, program) != 0)
		add_names(names, interpreter);
}

static bool read_own(struct sources *sources, const char *folder, const word_list *names, int pid,
		     struct error *err)
{
	for (size_t i = 0; i < names->count && !sources->has_own; i++) {
		scoped_memory char *name = config_name(names->items[i], pid);
		if (!read_unless_found(&sources->own, &sources->has_own, folder, name, err))
			return false;
		if (pid && sources->has_own)
			return config_remove(folder, name, err);
	}
	return true;
}

static bool sources_read(struct sources *sources, const char *folder, const char *program, int pid,
			 struct error *err)
{
	scoped_words names = { 0 };
	names_of(program, &names);
	return read_own(sources, folder, &names, pid, err) && read_own(sources, folder, &names, 0, err) &&
	       read_own(sources, GLOBAL_CONFIG_FOLDER, &names, 0, err) &&
	       read_unless_found(&sources->defaults, &sources->has_defaults, folder, DEFAULT_CONFIG, err) &&
	       read_unless_found(&sources->defaults, &sources->has_defaults, GLOBAL_CONFIG_FOLDER,
				 DEFAULT_CONFIG, err);
}

static const char *value_of(const struct sources *sources, const char *name, const char *otherwise)
{
	const struct line *line = lines_find(&sources->own, name) ?: lines_find(&sources->defaults, name);
	return line ? line->value : otherwise;
}

static char *chosen_text(const struct sources *sources, const char *options, const char *logdir,
			 struct error *err)
{
	options = value_of(sources, CONFIG_OPTIONS, options ?: "");
	logdir = value_of(sources, CONFIG_LOGDIR, logdir);
	scoped_settings settings;
	if (!settings_parse(&settings, options, err)) {
		fail_within(err, "in " CONFIG_OPTIONS);
		return NULL;
	}
	if (!logdir || !*logdir || settings.options.logdir)
		return text_copy(options);
	scoped_memory char *quoted = words_join((char *const *)&logdir, 1, false, err);
	return quoted ? text_format("%s -logdir %s", options, quoted) : NULL;
}

static bool is_wanted(const struct sources *sources, bool follows_children)
{
	const struct line *own = lines_find(&sources->own, CONFIG_RUNUNDER);
	const struct line *all = lines_find(&sources->defaults, CONFIG_RUNUNDER);
	if (own)
		return strtoul(own->value, NULL, 10) & RUNUNDER_THIS;
	return follows_children || sources->has_own ||
	       (all && (strtoul(all->value, NULL, 10) & RUNUNDER_ALL));
}

char *settings_for_exec(const char *program, int pid, char *const environment[], const char *config_folder,
			const char *inherited, bool follows_children, struct error *err)
{
	bool keeps_folder =
		config_folder && *config_folder && !variable_in(environment, CONFIG_FOLDER_VARIABLE);
	scoped_memory char *folder = keeps_folder ? text_copy(config_folder) : config_folder_in(environment);
	scoped_sources sources = { 0 };
	if (!sources_read(&sources, folder, program, pid, err))
		return NULL;
	*err->message = 0;
	err->number = 0;
	return is_wanted(&sources, follows_children) ? chosen_text(&sources, inherited, NULL, err) : NULL;
}

static char *from_own_environment(const char *program, int pid, char **library_ret, struct error *err)
{
	scoped_memory char *folder = config_folder_in(environ);
	scoped_sources sources = { 0 };
	if (!sources_read(&sources, folder, program, pid, err))
		return NULL;
	const char *options = variable_in(environ, CONFIG_OPTIONS);
	if (library_ret && !sources.has_own && !sources.has_defaults && !options) {
		fail(err, "%s has no configuration; write one with drconfig -reg, or use drrun",
		     basename(program));
		err->number = ENOENT;
		return NULL;
	}
	const char *library = value_of(&sources, CONFIG_AUTOINJECT, variable_in(environ, CONFIG_AUTOINJECT));
	if (library_ret && library)
		*library_ret = text_copy(library);
	return chosen_text(&sources, options, variable_in(environ, CONFIG_LOGDIR), err);
}

char *settings_for_self(const char *program, struct error *err)
{
	return from_own_environment(program, getpid(), NULL, err);
}

char *settings_for_launch(const char *program, int pid, char **library_ret, struct error *err)
{
	*library_ret = NULL;
	return from_own_environment(program, pid, library_ret, err);
}
