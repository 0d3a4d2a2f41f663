/* A thread with the smallest stack allowed makes its first call of target
   with about 1 KiB left above the guard page. */
#define _GNU_SOURCE
#include <alloca.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

static volatile int entries;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v + 1;
}

static void *worker(void *unused)
{
	pthread_attr_t attr;
	void *lowest;
	size_t size;
	long n = 0;
	pthread_getattr_np(pthread_self(), &attr);
	pthread_attr_getstack(&attr, &lowest, &size);
	char *here = alloca(16);
	char *filler = alloca(here - (char *)lowest - 1024);
	__asm__ volatile("" ::"r"(filler) : "memory");
	for (int i = 0; i < 10; i++)
		n = target(n);
	return (void *)n;
}

int main(void)
{
	pthread_attr_t attr;
	pthread_t thread;
	void *returns;
	pthread_attr_init(&attr);
	if (pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN) ||
	    pthread_create(&thread, &attr, worker, NULL))
		return 2;
	pthread_join(thread, &returns);
	printf("entries=%d returns=%ld\n", entries, (long)returns);
	return (long)returns != 10;
}
