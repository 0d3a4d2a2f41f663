// Reaches `target` in the way that its argument names.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opaque.h"

static volatile int sink;
static int *volatile nowhere;

OPAQUE int target(int n)
{
	sink += n; // within target
	return sink;
}

OPAQUE int with_alloca(int n)
{
	volatile char *room = alloca((size_t)n + 16);
	room[0] = 1;
	return target(n) + room[0]; // calls target
}

OPAQUE int realigned(int n)
{
	_Alignas(64) volatile char aligned[64];
	volatile char *room = alloca((size_t)n + 16);
	room[0] = aligned[0] = 1;
	return with_alloca(n) + room[0] + aligned[0];
}

OPAQUE int recurse(int n)
{
	int result = n ? recurse(n - 1) : realigned(n);
	sink++;
	return result;
}

// Its return probe has to replace the return address.
OPAQUE int jumps(int n)
{
	return recurse(n);
}

OPAQUE int compare(const void *left, const void *right)
{
	return jumps(2) * 0 + *(const int *)left - *(const int *)right;
}

OPAQUE void on_signal(int number)
{
	sink = target(number);
	_exit(0);
}

OPAQUE void crashes(volatile int *place)
{
	*place = 1;
}

OPAQUE void *in_thread(void *unused)
{
	sink = jumps(1);
	return unused;
}

int main(int count, char **arguments)
{
	const char *way = count > 1 ? arguments[1] : "";
	int pair[] = { 2, 1 };
	pthread_t thread;
	if (strcmp(way, "sort") == 0) {
		qsort(pair, 2, sizeof(*pair), compare);
	} else if (strcmp(way, "signal") == 0) {
		signal(SIGSEGV, on_signal);
		crashes(nowhere);
	} else if (strcmp(way, "thread") == 0) {
		pthread_create(&thread, NULL, in_thread, NULL);
		pthread_join(thread, NULL);
	} else {
		sink = jumps(strcmp(way, "deep") == 0 ? 100 : 1);
	}
	return 0;
}
