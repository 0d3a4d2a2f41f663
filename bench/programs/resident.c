// resident THREADS: once it and that many further threads have called `hot`, prints its resident kilobytes.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_barrier_t all_called;
static volatile long sink;

__attribute__((noinline)) long hot(long n)
{
	return 31 * n + sink;
}

static void call_hot(void)
{
	for (long n = 0; n < 1000; n++)
		sink = hot(n);
	pthread_barrier_wait(&all_called);
}

static void *run(void *unused)
{
	call_hot();
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	long threads = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	pthread_barrier_init(&all_called, NULL, threads + 1);
	for (long i = 0; i < threads; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, run, NULL) != 0)
			return 1;
	}
	call_hot();

	// Unlike /proc/self/status, this counts the pages one by one.
	FILE *totals = fopen("/proc/self/smaps_rollup", "r");
	if (!totals)
		return 1;
	for (char line[256]; fgets(line, sizeof(line), totals);) {
		if (strncmp(line, "Rss:", 4) == 0)
			fputs(line, stdout);
	}
	return fclose(totals) != 0;
}
