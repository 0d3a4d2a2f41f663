// What Stylet needs of the kernel and the CPU, as docs/requirements.md states it. Each error names the way
// out.
#pragma once

#include <stddef.h>

#include "base/error.h"

bool machine_check_kernel(struct error *err);
bool machine_check_cpu(struct error *err);
// That /proc is mounted, and knows processes by the numbers that we do.
bool machine_check_proc(struct error *err);

// All of the above, and that ptrace is not forbidden outright; in some tens of microseconds.
bool machine_check(struct error *err);
// What C clients need, given the above.
bool machine_check_clients(struct error *err);

// How many threads of one process may be probed, so that it does not run out of mappings for Stylet's sake.
unsigned machine_most_threads(void);
// Fails if a process that has so many cannot be attached to.
bool machine_check_threads(size_t count, struct error *err);

// Traces a child and writes to its code, as a run would.
bool machine_try_patching(struct error *err);
