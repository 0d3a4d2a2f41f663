#include "deploy/paths.h"

#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"

static const char *const library_places[] = { "/lib64/release/libdynamorio.so",
					      "/lib64/debug/libdynamorio.so" };

char *path_absolute(const char *path)
{
	scoped_memory char *here = *path == '/' ? NULL : getcwd(NULL, 0);
	if (!here)
		return text_copy(path);
	while (path[0] == '.' && (path[1] == '/' || !path[1]))
		path += 1 + strspn(path + 1, "/");
	return *path ? text_format("%s/%s", here[1] ? here : "", path) : text_copy(here);
}

char *path_from_executable(const char *relative)
{
	scoped_memory char *self = realpath("/proc/self/exe", NULL);
	scoped_memory char *path =
		text_format("%.*s%s", self ? (int)(basename(self) - self) : 0, self ?: "", relative);
	return realpath(path, NULL) ?: text_copy(path);
}

char *runtime_library(const char *root, bool is_debug)
{
	return text_format("%s%s", root, library_places[is_debug]);
}

char *root_of_library(const char *library, bool *is_debug_ret)
{
	for (size_t i = 0; i < COUNT(library_places); i++) {
		int length = (int)strlen(library) - (int)strlen(library_places[i]);
		*is_debug_ret = i == 1;
		if (length >= 0 && strcmp(library + length, library_places[i]) == 0)
			return text_format("%.*s", length, library);
	}
	*is_debug_ret = false;
	return NULL;
}

bool check_root(const char *root, struct error *err)
{
	scoped_memory char *library = runtime_library(root, false);
	return access(library, R_OK) == 0 ||
	       fail_os(err, "%s is not an installation like build/dynamorio: cannot read %s", root, library);
}
