/* errno carries a value into target and another out of it, also on a new thread's first call. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

static volatile int entries, returns, bad;

__attribute__((noipa)) int target(long next)
{
	volatile long v = next;
	int seen = errno;
	entries++;
	errno = v;
	return seen;
}

static void *run(void *unused)
{
	for (int i = 0; i < 1000; i++, returns++) {
		errno = 5000 + i;
		int seen = target(9000 + i);
		bad += seen != 5000 + i || errno != 9000 + i;
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;
	run(NULL);
	if (pthread_create(&thread, NULL, run, NULL))
		return 2;
	pthread_join(thread, NULL);
	printf("bad=%d\nentries=%d returns=%d\n", bad, entries, returns);
	return bad != 0;
}
