// Paths, and the layout of an installation. Each result is to be freed.
#pragma once

#include "base/error.h"

// Links are not followed.
char *path_absolute(const char *path);
// A place relative to the folder of the running executable, such as "..".
char *path_from_executable(const char *relative);

char *runtime_library(const char *root, bool is_debug);
// The root that such a path lies under, or NULL if it has another form.
char *root_of_library(const char *library, bool *is_debug_ret);
bool check_root(const char *root, struct error *err);
