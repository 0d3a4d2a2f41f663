// Finding a C library's system calls takes milliseconds, at every exec. So what was planned for a module is
// kept in a folder of the user's own.
#pragma once

#include "arch/x86_64/emit.h"
#include "client/host/modules.h"

// To be freed; or NULL if there is none for this very file, role and build of Stylet.
void *plan_file_read(const struct loaded_module *module, int role, size_t *size_ret);
void plan_file_write(const struct loaded_module *module, int role, const struct emitter *content);
