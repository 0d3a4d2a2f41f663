// One of its threads runs it anew, over and over, until the input ends.
#include <poll.h>

#include "orders.h"

OPAQUE long target(long n)
{
	return n + 1;
}

static void *rest(void *unused)
{
	pause();
	return unused;
}

static void *start_anew(void *name)
{
	if (poll(&(struct pollfd){ 0, POLLIN, 0 }, 1, (int)target(getpid() % 2)))
		_exit(0);
	CHECK(execl(name, name, "again", NULL) == 0);
	return NULL;
}

int main(int count, char **arguments)
{
	if (count == 1)
		SAY("ready");
	for (int i = 0; i < 16; i++)
		start_thread(rest, 0);
	start_thread(start_anew, (long)arguments[0]);
	pause();
	return 1;
}
