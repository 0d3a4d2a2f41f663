// workers threads|processes WORKERS CALLS: each worker calls target(worker, n) for n from 0 to CALLS - 1.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opaque.h"

enum { MOST_WORKERS = 64 };

static long calls;

OPAQUE long target(long worker, long n)
{
	return 3 * n + worker;
}

static void *work(void *worker)
{
	for (long n = 0; n < calls; n++) {
		if (target((long)worker, n) != 3 * n + (long)worker)
			abort();
	}
	return NULL;
}

static int in_threads(long workers)
{
	pthread_t threads[MOST_WORKERS];
	for (long i = 0; i < workers; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	for (long i = 0; i < workers; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static int in_processes(long workers)
{
	for (long i = 0; i < workers; i++) {
		if (fork() == 0) {
			work((void *)i);
			_exit(0);
		}
	}
	int failures = 0;
	for (int status; wait(&status) > 0;)
		failures += status != 0;
	return failures;
}

int main(int argc, char **argv)
{
	if (argc != 4 || atol(argv[2]) > MOST_WORKERS)
		return 2;
	calls = atol(argv[3]);
	return (strcmp(argv[1], "threads") == 0 ? in_threads : in_processes)(atol(argv[2]));
}
