/* As daemons do, the program forbids ptrace and /proc access; then it forks, and both sides load the plugin.
   Hard only for a tracer that is not root. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int use_plugin(void)
{
	long (*target)(long) = (long (*)(long))dlsym(dlopen("./libplugin.so", RTLD_NOW), "target");
	int right = 0;
	for (long n = 0; n < 5; n++)
		right += target(n) == n * 31;
	return right;
}

int main(void)
{
	int status;
	if (prctl(PR_SET_DUMPABLE, 0))
		return 2;
	if (fork() == 0)
		_exit(use_plugin());
	wait(&status);
	int calls = WEXITSTATUS(status) + use_plugin();
	printf("entries=%d returns=%d\n", calls, calls);
	return calls != 10;
}
