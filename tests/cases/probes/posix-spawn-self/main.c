/* Most calls happen in children made by posix_spawn, which runs no fork handlers
   and reaches exec without going through any exported function. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

extern char **environ;
static volatile int calls;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	calls++;
	return v + 1;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		for (long i = 0; i < 5;)
			i = target(i);
		return calls;
	}
	int in_children = 0;
	target(0);
	for (int i = 0; i < 3; i++) {
		pid_t pid;
		int status;
		if (posix_spawn(&pid, argv[0], NULL, NULL, (char *[]){ argv[0], "child", NULL }, environ))
			return 2;
		if (waitpid(pid, &status, 0) == pid && WIFEXITED(status))
			in_children += WEXITSTATUS(status);
	}
	target(0);
	printf("entries=%d returns=%d\n", calls + in_children, calls + in_children);
	return in_children != 15;
}
