// What /proc says about a process. No stream is used, since a host asks while its other threads are stopped.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

typedef VECTOR(pid_t) pid_list;

int proc_open(pid_t pid, const char *name, int flags);
// A whole file and a NUL, to be freed; or NULL. `size_ret` may be NULL.
char *proc_read(pid_t pid, const char *name, size_t *size_ret);
// The target of a link such as "exe", to be freed; or NULL.
char *proc_link(pid_t pid, const char *name);

// For the memory behind a descriptor of /proc/PID/mem. All of it is moved, or the call fails.
bool memory_read(int memory, uint64_t address, void *to, size_t size);
bool memory_write(int memory, uint64_t address, const void *from, size_t size);

struct process_status {
	char name[64];
	char state;
	pid_t group, parent, tracer;
	pid_t inner_pid; // as it sees itself
	bool is_in_namespace;
	uid_t real_uid, effective_uid;
	gid_t real_gid;
	uint64_t caught_signals;
	unsigned seccomp_mode, seccomp_filters; // the count is 0 before Linux 5.9
	bool has_shadow_stack;
};

// Numbered as in proc(5).
enum {
	STAT_FIRST_NUMBER = 4,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_FAULTS = 10,
	STAT_USER_TICKS = 14,
	STAT_SYSTEM_TICKS = 15,
	STAT_THREADS = 20,
	STAT_START_TICKS = 22,
	STAT_MAPPED_BYTES = 23,
	STAT_CODE_START = 26,
	STAT_ARGUMENTS_START = 48,
	STAT_ARGUMENTS_END = 49,
};

struct process_stat {
	char state;
	uint64_t fields[STAT_ARGUMENTS_END + 1];
};

bool proc_stat(pid_t pid, struct process_stat *stat_ret);
// Works for a thread as well.
bool proc_status(pid_t pid, struct process_status *status_ret);
bool proc_threads(pid_t pid, pid_list *threads);
bool proc_descriptors(pid_t pid, pid_list *descriptors);
// As open() takes them, or 0.
int proc_descriptor_flags(pid_t pid, int fd);
bool has_ended(pid_t tid);
// The main thread may have ended before the others, and then shows no memory. 0 if none is left.
pid_t live_thread(pid_t pid);
bool proc_processes(pid_list *processes);
// Where its arguments start and end in its memory; unchanged if that cannot be told.
void proc_command_line(pid_t pid, uint64_t bounds[2]);
// An entry of the auxiliary vector, or 0.
uint64_t proc_auxiliary(pid_t pid, uint64_t type);
