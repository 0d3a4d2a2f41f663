// The libraries that callbacks are in. Each version of a file is loaded once, and stays.
#pragma once

#include <stdint.h>

#include "base/error.h"

// The library as its file is now: a handle for dlsym(), or NULL. Not under host_lock(), for constructors run.
void *library_load(const char *name, struct error *err);
// 0 if the offset is outside it.
uint64_t library_address(void *library, uint64_t offset);
