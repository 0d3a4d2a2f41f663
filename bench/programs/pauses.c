// pauses THREADS: watches the clock while that many other threads sleep. Answers each line of input with the
// longest time, in nanoseconds, for which it has been off the CPU since the last.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) long hot(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *sleep_for_good(void *unused)
{
	pause();
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t thread;
	for (long i = count > 1 ? strtol(arguments[1], NULL, 10) : 0; i > 0; i--)
		if (pthread_create(&thread, NULL, sleep_for_good, NULL))
			return 1;
	for (char line[16];;) {
		long longest = 0, last = hot();
		for (int has_input = 0; !has_input;) {
			has_input = poll(&(struct pollfd){ 0, POLLIN, 0 }, 1, 0);
			long now = hot();
			longest = now - last > longest ? now - last : longest;
			last = now;
		}
		if (read(0, line, sizeof(line)) <= 0)
			return 0;
		dprintf(1, "%ld\n", longest);
	}
}
