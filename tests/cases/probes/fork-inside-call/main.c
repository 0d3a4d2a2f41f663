/* target forks, so each call returns twice; the child ends with _exit and runs no exit handlers. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int entries;

__attribute__((noipa)) int target(long x)
{
	volatile long v = x;
	entries++;
	return fork() + (v != x);
}

int main(void)
{
	int returns = 0;
	for (int i = 0; i < 4; i++) {
		int status, pid = target(i);
		if (pid == 0)
			_exit(10 + i);
		if (pid < 0 || waitpid(pid, &status, 0) != pid)
			return 2;
		returns += 1 + (WIFEXITED(status) && WEXITSTATUS(status) == 10 + i);
	}
	printf("entries=%d returns=%d\n", entries, returns);
	return returns != 8;
}
