// Tells the controller of code that is about to run for the first time.
#pragma once

#include "agent/core/system.h"

#pragma GCC visibility push(hidden)

// Whether this mmap brings in a file's code.
bool maps_code(const struct system_call *call);
// Makes the call, and returns once the probes are in.
int64_t map_code(struct thread *thread, const struct system_call *call);
void before_munmap(const struct system_call *call);
void loading_forget(void);

#pragma GCC visibility pop
