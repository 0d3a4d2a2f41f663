/* Four threads run side by side through 4000 calls, so that one often returns
   to an address which another is just then meeting for the first time. */
#include <pthread.h>
#include <stdio.h>

#define TEN(code) code code code code code code code code code code

static pthread_barrier_t start;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	return v;
}

static void *worker(void *sum) // NOLINT(readability-function-size)
{
	pthread_barrier_wait(&start);
	TEN(TEN(TEN(*(long *)sum += target(1) + target(2) + target(3) + target(4);)))
	return NULL;
}

int main(void)
{
	pthread_t threads[4];
	long sums[4] = { 0 };
	pthread_barrier_init(&start, NULL, 4);
	for (int i = 0; i < 4; i++)
		if (pthread_create(&threads[i], NULL, worker, &sums[i]))
			return 2;
	for (int i = 0; i < 4; i++) {
		pthread_join(threads[i], NULL);
		printf("%ld\n", sums[i]);
	}
}
