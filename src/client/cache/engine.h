// The code cache, as the host sees it.
#pragma once

#include "client/host/engine.h"

extern const struct engine cache_engine;

// After a change to `cache_wishes`.
void cache_wishes_changed(void);
// The answers of the filters of system calls are remembered until this.
void syscalls_forget_filters(void);
