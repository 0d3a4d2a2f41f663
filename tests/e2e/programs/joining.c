// Starts and joins one thread after another, each of which calls `doomed`.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "opaque.h"

static int survived;

OPAQUE void doomed(void)
{
	survived++;
}

static void *work(void *unused)
{
	doomed();
	return unused;
}

int main(void)
{
	int joined = 0;
	alarm(10);
	for (pthread_t thread; joined < 20 && pthread_create(&thread, NULL, work, NULL) == 0 &&
			       pthread_join(thread, NULL) == 0;)
		joined++;
	// musl signals each thread of its list for this, and waits for an answer.
	if (setgid(getgid()) != 0)
		return 1;
	printf("joined %d, survived %d\n", joined, survived);
	return 0;
}
