// Each line with a comment runs, or does not, as the comment says of the argument.
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;

__attribute__((noinline)) void taken(void)
{
	sink = 1; // runs always
}

__attribute__((noinline)) void not_taken(void)
{
	sink = 2; // runs never
}

__attribute__((noinline)) void in_child(void)
{
	sink = 3; // runs for fork
}

int main(int argc, char **argv)
{
	taken(); // runs always
	if (argc > 2)
		not_taken(); // runs never
	if (!strcmp(argv[1], "fork")) {
		if (!fork())
			in_child(); // runs for fork
		wait(NULL);
	}
	for (int fd = 3; !strcmp(argv[1], "close") && fd < 1024; fd++)
		dup2(STDOUT_FILENO, fd);
	if (!strcmp(argv[1], "kill")) {
		int ends[2], status;
		pid_t child = pipe(ends) ? -1 : fork();
		if (!child) {
			in_child();
			close(ends[1]);
			pause();
		}
		close(ends[1]);
		if (child < 0 || read(ends[0], &status, 1) || kill(child, SIGKILL) ||
		    wait(&status) != child || status != SIGKILL)
			return 1;
	}
	if (!strcmp(argv[1], "exec")) {
		execl("/nowhere", "none", NULL); // runs for exec
		execl(argv[0], argv[0], "plain", NULL);
	}
	for (int i = 0; !strcmp(argv[1], "reload") && i < 3; i++)
		dlclose(dlopen("libm.so.6", RTLD_NOW)); // runs for reload
	for (int i = 0; i < 1000; i++)
		sink += i; // runs always
	return 0;
}
