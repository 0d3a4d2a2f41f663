/* Calls the small function hot() N times in each of T threads and prints a checksum: hot_call N [T]. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa)) /* also keeps callers on the standard ABI */
#endif

enum { MAX_THREADS = 256 };

struct job {
	pthread_t thread;
	long calls;
	long sum;
};

OPAQUE long hot(long a, long b)
{
	unsigned long x = (unsigned long)a * 31 + (unsigned long)b;

	return (long)(x ^ (x >> 7));
}

static void *run(void *arg)
{
	struct job *job = arg;
	long calls = job->calls;
	long sum = 0;

	for (long i = 0; i < calls; i++)
		sum = hot(i, sum);
	job->sum = sum;
	return NULL;
}

int main(int argc, char **argv)
{
	static struct job jobs[MAX_THREADS];
	long calls = argc > 1 ? atol(argv[1]) : 1000000;
	int threads = argc > 2 ? atoi(argv[2]) : 1;
	unsigned long checksum = 0;

	if (calls < 0 || threads < 1 || threads > MAX_THREADS) {
		fprintf(stderr, "usage: %s [calls] [threads, 1 to %d]\n", argv[0], MAX_THREADS);
		return 2;
	}
	for (int t = 0; t < threads; t++)
		jobs[t].calls = calls;
	for (int t = 1; t < threads; t++) {
		if (pthread_create(&jobs[t].thread, NULL, run, &jobs[t]) != 0) {
			fprintf(stderr, "cannot start thread %d\n", t);
			return 1;
		}
	}
	run(&jobs[0]);
	for (int t = 0; t < threads; t++) {
		if (t > 0)
			pthread_join(jobs[t].thread, NULL);
		checksum += (unsigned long)jobs[t].sum;
	}
	printf("calls=%ld checksum=%016lx\n", calls * threads, checksum);
	return 0;
}
