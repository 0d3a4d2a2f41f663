#include "control/select/naming.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"
#include "process/launch.h"

bool is_glob(const char *name)
{
	return strpbrk(name, "*?[");
}

static bool is_file_at(const char *path, const struct module_file *file)
{
	struct stat other;
	return stat(path, &other) == 0 && is_same_file(&other, &file->identity);
}

static bool base_name_fits(const char *name, const struct module_file *file)
{
	const char *path = module_path(file->module), *soname = module_facts(file->module)->soname;
	if (fnmatch(name, basename(path), 0) == 0 || (soname && fnmatch(name, soname, 0) == 0))
		return true;
	// Libraries and programs are often known by a link.
	struct error ignored;
	scoped_memory char *beside = text_format("%.*s%s", (int)(basename(path) - path), path, name);
	scoped_memory char *in_path = is_glob(name) ? NULL : find_program(name, &ignored);
	return is_file_at(beside, file) || (in_path && is_file_at(in_path, file));
}

static bool is_in_library_folder(const char *path)
{
	return strncmp(path, "/lib", 4) == 0 || strncmp(path, "/usr/lib", 8) == 0;
}

bool name_fits(const char *name, const struct module_file *file)
{
	const char *path = module_path(file->module);
	if (!strchr(name, '/'))
		return base_name_fits(name, file);
	if (strcmp(name, path) == 0 || is_file_at(name, file) || fnmatch(name, path, FNM_PATHNAME) == 0)
		return true;
	if (!is_glob(name))
		return false;
	// Scripts written for other distributions say /lib*/libc.so.*.
	if (is_in_library_folder(name) && is_in_library_folder(path) && strcspn(basename(name), "*?[") > 0 &&
	    base_name_fits(basename(name), file))
		return true;
	glob_t found;
	bool fits = false;
	if (glob(name, GLOB_NOSORT, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc && !fits; i++)
			fits = is_file_at(found.gl_pathv[i], file);
	globfree(&found);
	return fits;
}

static void add_once(file_list *files, struct module_file *file)
{
	vector_each(known, files)
		if (*known == file)
			return;
	if (file)
		vector_push(files, file);
}

static void add_glob(struct catalog *catalog, const char *pattern, file_list *files)
{
	glob_t found;
	struct error ignored;
	if (glob(pattern, 0, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			add_once(files, catalog_open(catalog, found.gl_pathv[i], NULL, &ignored));
	globfree(&found);
}

// The folders of the loader's search, as near as can be told without running it, separated by colons.
static char *search_path(const struct module_file *user)
{
	const char *own = user ? module_run_path(user->module) : NULL, *variable = getenv("LD_LIBRARY_PATH");
	char *path = text_format("%s:%s:/usr/local/lib", variable ? variable : "", own ? own : "");
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size;
	dlinfo(self, RTLD_DI_SERINFOSIZE, &size);
	scoped_memory Dl_serinfo *system = allocate(1, size.dls_size);
	*system = size;
	dlinfo(self, RTLD_DI_SERINFO, system);
	const Dl_serpath *folders = system->dls_serpath;
	for (unsigned i = 0; i < size.dls_cnt; i++) {
		scoped_memory char *before = path;
		path = text_format("%s:%s", before, folders[i].dls_name);
	}
	return path;
}

static void add_library(struct catalog *catalog, const char *name, const struct module_file *user,
			file_list *files)
{
	scoped_memory char *folders = search_path(user);
	const char *home = user ? module_path(user->module) : "";
	size_t before = files->count;
	for (char *rest = folders, *folder; files->count == before && (folder = strsep(&rest, ":"));) {
		size_t origin = strncmp(folder, "$ORIGIN", 7) == 0     ? 7
				: strncmp(folder, "${ORIGIN}", 9) == 0 ? 9
								       : 0;
		scoped_memory char *path = text_format("%.*s%s/%s", origin ? (int)(basename(home) - home) : 0,
						       home, folder + origin, name);
		struct error ignored;
		struct module_file *file =
			*folder && !is_glob(name) ? catalog_open(catalog, path, NULL, &ignored) : NULL;
		add_once(files, file);
		if (file)
			return;
		if (*folder && is_glob(name))
			add_glob(catalog, path, files);
	}
}

static void add_needed(struct catalog *catalog, const struct module_file *file, file_list *files)
{
	size_t count;
	const char *const *needed = module_needed(file->module, &count);
	for (size_t i = 0; i < count; i++)
		add_library(catalog, needed[i], file, files);
}

void files_needed(struct catalog *catalog, struct module_file *program, file_list *files)
{
	size_t first = files->count;
	add_once(files, program);
	for (size_t i = first; i < files->count; i++)
		add_needed(catalog, files->items[i], files);
}

static struct module_file *find_needed(struct catalog *catalog, const char *name, struct module_file *program)
{
	vector_each(known, &catalog->needed)
		if (known->program == program && strcmp(known->name, name) == 0)
			return known->file;
	file_list closure = { 0 };
	struct module_file *found = NULL;
	vector_push(&closure, program);
	for (size_t i = 0; i < closure.count && !found; i++) {
		if (name_fits(name, closure.items[i]))
			found = closure.items[i];
		else
			add_needed(catalog, closure.items[i], &closure);
	}
	vector_free(&closure);
	vector_push(&catalog->needed, (struct needed_file){ program, text_copy(name), found });
	return found;
}

bool files_named(struct catalog *catalog, const char *name, struct module_file *program, bool anywhere,
		 file_list *files, struct error *err)
{
	size_t before = files->count;
	if (strchr(name, '/') && (!is_glob(name) || access(name, F_OK) == 0)) {
		struct module_file *file = catalog_open(catalog, name, NULL, err);
		add_once(files, file);
		return file;
	}
	if (strchr(name, '/')) {
		if (anywhere)
			add_glob(catalog, name, files);
		if (anywhere && files->count == before && is_in_library_folder(name))
			add_library(catalog, basename(name), program, files);
		return true;
	}
	if (program && !is_glob(name))
		add_once(files, find_needed(catalog, name, program));
	struct error ignored;
	scoped_memory char *in_path = files->count == before ? find_program(name, &ignored) : NULL;
	if (in_path)
		add_once(files, catalog_open(catalog, in_path, NULL, &ignored));
	if (anywhere && files->count == before)
		add_library(catalog, name, program, files);
	return true;
}
