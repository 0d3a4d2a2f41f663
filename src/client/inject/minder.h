// Traces the thread on which clients start in a running process, and leads it out of a crash. A signal
// handler could do that too, but would have to replace the program's own while the program runs.
#pragma once

#include "process/stopping.h"

// Takes on the one thread of the process that is not stopped. Returns its id, or 0 if it has ended already.
pid_t minder_begin(const struct stopped_process *stopped);
// Deals with any stop. `reply` is the address of its struct boot_reply. Returns false once the thread has
// ended.
bool minder_poll(pid_t tid, int memory, uint64_t reply);
