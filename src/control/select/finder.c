#include "control/select/finder.h"

#include <string.h>

// A glob stands first for what the program is known to load.
static void add_known(const struct finder *finder, const struct probe_point *point, file_list *files)
{
	struct selection *selection = finder->selection;
	file_list needed = { 0 }, named = { 0 };
	struct error ignored;
	if (point->library && point->module)
		files_named(&selection->catalog, point->module, selection->program, false, &named, &ignored);
	struct module_file *program = named.count ? named.items[0] : selection->program;
	if (program && !finder->loaded)
		files_needed(&selection->catalog, program, &needed);
	vector_each(file, finder->loaded ?: &needed)
		if (name_fits(point->library ?: point->module, *file) &&
		    !(point->library && *file == program))
			vector_push(files, *file);
	vector_free(&needed);
	vector_free(&named);
}

static bool find(void *user, const char *module, const char *library, bool is_needed, module_list *found,
		 struct error *err)
{
	const struct finder *finder = user;
	const struct probe_point point = { .module = (char *)module, .library = (char *)library };
	const char *name = library ?: module;
	bool has_target = finder->loaded || finder->selection->program;
	file_list files = { 0 };
	if (name && is_glob(name) && is_needed)
		add_known(finder, &point, &files);
	// A bare star would otherwise take in every library of the system.
	bool anywhere = (is_needed || !has_target) && !(name && strcmp(name, "*") == 0);
	bool ok = files.count ||
		  selection_files(finder->selection, &point, finder->loaded, anywhere, &files, err);
	vector_each(file, &files)
		if ((*file)->identity.st_ino) // not the vDSO
			vector_push(found, (*file)->module);
	vector_free(&files);
	return ok;
}

void finder_offer(struct finder *finder, struct script_options *options)
{
	options->find_modules = find;
	options->finder_user = finder;
}
