// Work done in a process before it has an agent: system calls by a stopped thread, and handing it files.
#pragma once

#include "process/mappings.h"
#include "process/tracee.h"

struct borrowed_thread {
	struct tracee *tracee;
	pid_t pid;
	int memory;
	uint64_t resume_code;
	bool wrote_resume_code;
	bool avoids_sockets; // its seccomp filter forbids them
};

// Uses the resume code at the given address; if that is 0, writes it into some unused executable bytes.
bool borrowed_begin(struct borrowed_thread *thread, const mapping_list *mappings, struct error *err);
// Settles the thread and removes what was written.
void borrowed_end(struct borrowed_thread *thread);

// Whether a controller that was killed has left the resume code, and whether a thread is still running it.
bool has_resume_code(int memory, const mapping_list *mappings);
bool is_in_resume_code(int memory, const struct machine_state *state);

// Returns the result, or -1 with `err` saying that `what` failed.
int64_t borrowed_syscall(struct borrowed_thread *thread, const char *what, int64_t number,
			 const uint64_t arguments[6], struct error *err);
// Returns the process's own descriptor for one of ours, or -1. It has O_NONBLOCK set.
int borrowed_give_file(struct borrowed_thread *thread, int fd, int access_mode, struct error *err);
void borrowed_close(struct borrowed_thread *thread, int fd);
