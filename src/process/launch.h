// Starts a program, in two steps, so that its pid is known before it runs.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

// The file that a shell would run, to be freed; or NULL, with the shell's errno in `err`.
char *find_program(const char *name, struct error *err);
char *find_program_in(const char *name, const char *search_path, struct error *err);
// The ELF file that the kernel would load for a program, following #! lines. To be freed.
char *find_interpreter(const char *path);
// ELFCLASSNONE if the file is not ELF, or cannot be read.
int elf_class_of(const char *path);
// Running the file would gain rights, which the kernel withholds from a traced process.
bool gains_rights(const char *path);

struct launch {
	pid_t pid;
	int channel;
};

// The child inherits the caller's signals and limits as they are now, and waits. If the caller dies before
// launch_go(), the program never starts.
bool launch_prepare(struct launch *launch, const char *path, char *const arguments[], struct error *err);
void launch_go(struct launch *launch);
// Once the child has ended: the errno of an exec that failed, or 0.
int launch_failure(struct launch *launch);

// As launch_prepare(), with a child that does `run`. That gets its end of the channel, which an exec closes.
typedef void launch_child(int channel, const char *path, char *const arguments[]);
bool launch_fork(struct launch *launch, launch_child *run, const char *path, char *const arguments[],
		 struct error *err);

// As a shell would give it.
int exit_status_of(int wait_status);
