// interrupted [handle]: calls `target` five times, says so, and waits for Ctrl-C.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "opaque.h"

OPAQUE long target(long n)
{
	return 3 * n + 1;
}

static void on_interrupt(int number)
{
	(void)number;
	_exit(9);
}

int main(int argc, char **argv)
{
	(void)argv;
	signal(SIGINT, argc > 1 ? on_interrupt : SIG_DFL);
	for (long n = 0; n < 5; n++)
		target(n);
	puts("ready");
	fflush(stdout);
	sleep(30);
	return 1;
}
