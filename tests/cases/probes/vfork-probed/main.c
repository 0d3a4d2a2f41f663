/* vfork itself is probed: it keeps its return address in a register and
   returns twice in the same memory, first in the child and then in the parent. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	static volatile int entries, returns, bad;
	while (entries < 4) {
		int status;
		entries++;
		pid_t pid = vfork();
		returns++;
		if (pid == 0)
			_exit(9);
		bad += waitpid(pid, &status, 0) != pid || status != 9 << 8;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad || returns != 8;
}
