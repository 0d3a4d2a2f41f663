// How a probe point names a module: by path, glob or base name.
#pragma once

#include "patch/catalog.h"

typedef VECTOR(struct module_file *) file_list;

bool is_glob(const char *name);
bool name_fits(const char *name, const struct module_file *file);

// Appends the files that a name stands for before any process has loaded them: those at a path or a glob of
// paths, a program in PATH, or a library that `program` needs. With `anywhere`, also a library on the
// system's search path. Fails only for a plain path that is no module.
bool files_named(struct catalog *catalog, const char *name, struct module_file *program, bool anywhere,
		 file_list *files, struct error *err);
// Appends the program and the libraries that it needs, itself or through others.
void files_needed(struct catalog *catalog, struct module_file *program, file_list *files);
