/* Statically linked at a fixed address: there is no dynamic loader to load anything into it. */
#include <pthread.h>
#include <stdio.h>

static _Thread_local volatile int own_calls;
static int entries, returns;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	own_calls++;
	return v + 1;
}

static void *run(void *unused)
{
	for (long i = 0; i < 5; i++)
		returns += target(i) == i + 1;
	entries += own_calls;
	return NULL;
}

int main(void)
{
	pthread_t thread;
	run(NULL);
	if (pthread_create(&thread, NULL, run, NULL))
		return 2;
	pthread_join(thread, NULL);
	printf("entries=%d returns=%d\n", entries, returns);
	return entries != 10 || returns != 10;
}
