/* Threads are cancelled while inside target. The forced unwind must get past
   target's frame, or the caller's cleanup is silently skipped. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static volatile int entries, returns, cleaned;
static sem_t inside;

__attribute__((noipa)) void target(long block)
{
	volatile long v = block;
	entries++;
	if (v) {
		sem_post(&inside);
		for (;;)
			pause();
	}
	returns++;
}

static void cleanup(void *unused)
{
	cleaned++;
}

static void *worker(void *unused)
{
	pthread_cleanup_push(cleanup, NULL);
	target(0);
	target(1);
	pthread_cleanup_pop(0);
	return NULL;
}

int main(void)
{
	int cancelled = 0;
	sem_init(&inside, 0, 0);
	for (int i = 0; i < 4; i++) {
		pthread_t thread;
		void *result;
		if (pthread_create(&thread, NULL, worker, NULL))
			return 2;
		while (sem_wait(&inside))
			;
		pthread_cancel(thread);
		pthread_join(thread, &result);
		cancelled += result == PTHREAD_CANCELED;
	}
	printf("cancelled=%d cleaned=%d\nentries=%d returns=%d\n", cancelled, cleaned, entries, returns);
	return cancelled != 4 || cleaned != 4;
}
