/* 2000 threads, eight at a time, each call target twice and end, so
   anything kept per thread must be cheap to make and must be given back. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int entries, returns;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v;
}

static void *worker(void *unused)
{
	returns += target(1);
	returns += target(1);
	return NULL;
}

int main(void)
{
	for (int batch = 0; batch < 250; batch++) {
		pthread_t threads[8];
		for (int i = 0; i < 8; i++)
			if (pthread_create(&threads[i], NULL, worker, NULL))
				return 2;
		for (int i = 0; i < 8; i++)
			pthread_join(threads[i], NULL);
	}
	printf("entries=%d returns=%d\n", entries, returns);
	return returns != 4000;
}
