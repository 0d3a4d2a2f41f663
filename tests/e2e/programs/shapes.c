// shapes MODE: calls whose nesting is known. Each `nap` takes at least 2 ms.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opaque.h"

static volatile long sink;
static jmp_buf landing;

OPAQUE void leaf(void)
{
	sink++;
}

OPAQUE void nap(void)
{
	usleep(2000);
	sink++;
}

OPAQUE void tail_caller(void)
{
	sink++;
	leaf();
}

OPAQUE void jumper(void)
{
	longjmp(landing, 1);
}

OPAQUE void abandoned(void)
{
	jumper();
	sink++;
}

OPAQUE void catcher(void)
{
	if (!setjmp(landing))
		abandoned();
	leaf();
	sink++;
}

OPAQUE void outer(void)
{
	tail_caller();
	catcher();
	nap();
	sink++;
}

static void *in_thread(void *unused)
{
	for (int i = 0; i < 1000; i++)
		leaf();
	return unused;
}

static void family(char *self)
{
	pthread_t thread;
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	if (fork() == 0) {
		leaf();
		execl(self, self, "many", "10", NULL);
		_exit(1);
	}
	wait(NULL);
}

// Each line of input is a number of calls to make; each is answered.
static void obey(void)
{
	char line[32];
	for (puts("ready"); fflush(stdout) == 0 && fgets(line, sizeof(line), stdin); puts("done"))
		for (long i = strtol(line, NULL, 10); i > 0; i--)
			leaf();
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	for (long i = argc > 2 ? strtol(argv[2], NULL, 10) : 0; i > 0; i--)
		leaf();
	if (strcmp(mode, "nest") == 0)
		outer();
	else if (strcmp(mode, "family") == 0)
		family(argv[0]);
	else if (strcmp(mode, "obey") == 0)
		obey();
	else if (strcmp(mode, "kill") == 0)
		raise(SIGKILL);
	return 0;
}
