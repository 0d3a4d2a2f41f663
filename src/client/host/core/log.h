// The files of -loglevel. dr_log() is here, and serves the host too.
#pragma once

#include "client/host/core/thread.h"
#include "dr_tools.h"

// Needs host_lock(). A new file in the folder of logs, whatever the level.
file_t log_create(const char *name, unsigned ordinal, pid_t tid);
void log_thread_end(struct host_thread *thread);
void log_after_fork(void);
void log_close(void);
