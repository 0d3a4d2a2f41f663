#include "deploy/registration.h"

#include "base/scoped.h"
#include "deploy/paths.h"

void registration_start(struct registration *registration, const char *root, bool is_debug, bool runs)
{
	scoped_memory char *logs = text_format("%s/logs", root);
	scoped_memory char *library = runtime_library(root, is_debug);
	lines_set(&registration->lines, CONFIG_RUNUNDER, runs ? "1" : "0");
	lines_set(&registration->lines, CONFIG_LOGDIR, logs);
	lines_set(&registration->lines, CONFIG_AUTOINJECT, library);
}

bool registration_read(struct registration *registration, const char *folder, const char *name,
		       struct error *err)
{
	if (!config_read(&registration->lines, folder, name, err))
		return false;
	const struct line *options = lines_find(&registration->lines, CONFIG_OPTIONS);
	return settings_parse(&registration->settings, options ? options->value : "", err);
}

bool registration_write(struct registration *registration, const char *folder, const char *name,
			struct error *err)
{
	scoped_memory char *text = settings_text(&registration->settings, err);
	if (!text)
		return false;
	lines_set(&registration->lines, CONFIG_OPTIONS, text);
	return config_write(&registration->lines, folder, name, err);
}

bool registration_runs(const struct registration *registration)
{
	const struct line *line = lines_find(&registration->lines, CONFIG_RUNUNDER);
	return !line || (strtoul(line->value, NULL, 10) & RUNUNDER_THIS);
}

void registration_free(struct registration *registration)
{
	lines_free(&registration->lines);
	settings_free(&registration->settings);
}
