// Configuration files, one for each program's name. A client runs with the user's rights, so a file is read
// only if nobody but the user and root could have written it or its folder.
#pragma once

#include <sys/types.h>

#include "deploy/lines.h"

#define GLOBAL_CONFIG_FOLDER "/etc/dynamorio"
#define CONFIG_OPTIONS "DYNAMORIO_OPTIONS"
#define CONFIG_RUNUNDER "DYNAMORIO_RUNUNDER"
#define CONFIG_LOGDIR "DYNAMORIO_LOGDIR"
#define CONFIG_AUTOINJECT "DYNAMORIO_AUTOINJECT"
#define CONFIG_ALTINJECT "DYNAMORIO_ALTINJECT"
#define CONFIG_FOLDER_VARIABLE "DYNAMORIO_CONFIGDIR"

enum { RUNUNDER_THIS = 1, RUNUNDER_ALL = 2 };

// Its value, or NULL if it is unset or empty.
const char *variable_in(char *const environment[], const char *name);

// The user's folder as the environment gives it: absolute, and to be freed; or NULL.
char *config_folder_in(char *const environment[]);
// The global folder or the user's, to be freed; or NULL.
char *config_folder_of(bool is_global, struct error *err);
// The folder to write in, to be freed. If the user has none that can be written and `may_be_temporary`, it
// picks one and exports its place for programs that are started later.
char *config_folder_to_write(bool is_global, bool may_be_temporary, struct error *err);

// The name of a program's file, to be freed. A pid makes it one for a single run.
char *config_name(const char *program, pid_t pid);

// If there is no such file, the error's number is ENOENT.
bool config_read(line_list *lines, const char *folder, const char *name, struct error *err);
// Makes the folder if need be. Readers see the old file or the new one.
bool config_write(const line_list *lines, const char *folder, const char *name, struct error *err);
bool config_remove(const char *folder, const char *name, struct error *err);
