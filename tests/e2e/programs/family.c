// family MODE: calls target(1), has a relative made in that way call target(2), and then calls target(3).
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opaque.h"

static char *relative[] = { "./family", "relative", NULL };

OPAQUE long target(long n)
{
	return 3 * n + 1;
}

static int wait_for(pid_t child)
{
	int status = -1;
	waitpid(child, &status, 0);
	return status;
}

static int by_fork(void)
{
	pid_t child = fork();
	if (child == 0)
		_exit(target(2) != 7);
	return wait_for(child);
}

// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): vfork is what is tested
static int by_vfork(void)
{
	pid_t child = vfork();
	if (child == 0)
		_exit(target(2) != 7);
	return wait_for(child);
}
// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)

static int by_exec_without_environment(void)
{
	pid_t child = fork();
	if (child == 0) {
		execve(relative[0], relative, (char *[]){ NULL });
		_exit(1);
	}
	return wait_for(child);
}

static void *exec_relative(void *unused)
{
	execv(relative[0], relative);
	return unused;
}

static int by_exec_from_thread(void)
{
	pid_t child = fork();
	if (child == 0) {
		pthread_t thread;
		pthread_create(&thread, NULL, exec_relative, NULL);
		pthread_join(thread, NULL);
		_exit(1);
	}
	return wait_for(child);
}

static int by_spawn(void)
{
	pid_t child;
	return posix_spawn(&child, relative[0], NULL, NULL, relative, environ) || wait_for(child);
}

static int by_shell(void)
{
	return system("./family relative");
}

static int by_failed_exec(void)
{
	execv("./missing", relative);
	return target(2) != 7;
}

// The relative makes its call once this process has ended.
static int by_daemon(void)
{
	int ends[2];
	if (pipe(ends) != 0)
		return 1;
	if (fork() == 0) {
		char byte;
		close(ends[1]);
		setsid();
		if (read(ends[0], &byte, 1) == 0 && usleep(100000) == 0)
			execv(relative[0], relative);
		_exit(1);
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(void);
	} modes[] = {
		{ "fork", by_fork },
		{ "vfork", by_vfork },
		{ "exec", by_exec_without_environment },
		{ "thread-exec", by_exec_from_thread },
		{ "spawn", by_spawn },
		{ "shell", by_shell },
		{ "failed-exec", by_failed_exec },
		{ "daemon", by_daemon },
	};
	for (size_t i = 0; argc == 2 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[1], modes[i].name) == 0)
			return target(1) != 4 || modes[i].run() != 0 || target(3) != 10;
	}
	return target(2) != 7;
}
