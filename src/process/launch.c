#include "process/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/memory.h"
#include "base/scoped.h"

static int why_not_runnable(const char *path)
{
	struct stat file;
	if (stat(path, &file) < 0)
		return errno;
	if (S_ISDIR(file.st_mode))
		return EISDIR;
	return S_ISREG(file.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : EACCES;
}

char *find_program(const char *name, struct error *err)
{
	return find_program_in(name, getenv("PATH") ?: "/bin:/usr/bin", err);
}

char *find_program_in(const char *name, const char *search_path, struct error *err)
{
	if (strchr(name, '/')) {
		if ((errno = why_not_runnable(name)) == 0)
			return text_copy(name);
		fail_os(err, "cannot run %s", name);
		return NULL;
	}
	scoped_memory char *folders = text_copy(search_path);
	int cause = ENOENT;
	for (char *rest = folders, *folder; *name && (folder = strsep(&rest, ":"));) {
		char *path = text_format("%s/%s", *folder ? folder : ".", name);
		int why = why_not_runnable(path);
		if (why == 0)
			return path;
		if (why == EACCES && access(path, F_OK) == 0)
			cause = why;
		free(path);
	}
	fail(err, "cannot run %s: %s", name,
	     cause == ENOENT ? "there is no such command in PATH" : strerror(cause));
	err->number = cause;
	return NULL;
}

char *find_interpreter(const char *path)
{
	enum { MOST_LEVELS = 5 };
	char *program = text_copy(path);
	for (int level = 0; level < MOST_LEVELS; level++) {
		char line[257] = "";
		scoped_fd fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (read(fd, line, sizeof(line) - 1) < 0 || memcmp(line, "\177ELF", 4) == 0)
			break;
		free(program);
		// execvp() gives any other text to the shell.
		char *name = memcmp(line, "#!", 2) == 0 ? line + 2 + strspn(line + 2, " \t")
							: strcpy(line, "/bin/sh");
		name[strcspn(name, " \t\n")] = 0;
		program = text_copy(name);
	}
	return program;
}

int elf_class_of(const char *path)
{
	unsigned char start[EI_NIDENT];
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return read(fd, start, sizeof(start)) == sizeof(start) && memcmp(start, ELFMAG, SELFMAG) == 0
		       ? start[EI_CLASS]
		       : ELFCLASSNONE;
}

bool gains_rights(const char *path)
{
	struct stat file;
	if (stat(path, &file) < 0)
		return false;
	return (file.st_mode & S_ISUID) || ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP)) ||
	       getxattr(path, "security.capability", NULL, 0) > 0;
}

static _Noreturn void run_child(int channel, const char *path, char *const arguments[])
{
	char go;
	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(125);
	execvp(path, arguments);
	int cause = errno;
	send(channel, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(cause == ENOENT ? 127 : 126);
}

bool launch_fork(struct launch *launch, launch_child *run, const char *path, char *const arguments[],
		 struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_os(err, "cannot start %s", path);
	scoped_fd ours = ends[0];
	scoped_fd theirs = ends[1];
	launch->pid = fork();
	if (launch->pid < 0)
		return fail_os(err, "cannot start %s", path);
	if (launch->pid == 0) {
		close(ours);
		run(theirs, path, arguments);
		_exit(EXIT_FAILURE);
	}
	launch->channel = fd_take(&ours);
	return true;
}

bool launch_prepare(struct launch *launch, const char *path, char *const arguments[], struct error *err)
{
	return launch_fork(launch, run_child, path, arguments, err);
}

void launch_go(struct launch *launch)
{
	send(launch->channel, "", 1, MSG_NOSIGNAL);
}

int launch_failure(struct launch *launch)
{
	int cause;
	return recv(launch->channel, &cause, sizeof(cause), MSG_DONTWAIT) == sizeof(cause) ? cause : 0;
}

int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
