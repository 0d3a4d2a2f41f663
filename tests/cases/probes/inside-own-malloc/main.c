/* The program replaces malloc, and target runs with the allocator's lock held on a
   new thread; a probe that allocates would deadlock (here: exit status 3). */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SPECIAL = 12345 }; /* only requests of this size go through target */
static _Alignas(16) char heap[1 << 28];
static size_t used;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static _Thread_local volatile int holding;
static volatile int entries, returns;

__attribute__((noipa)) size_t target(size_t size)
{
	volatile size_t v = size;
	entries++;
	return v;
}

void *malloc(size_t size)
{
	char *block = NULL;
	if (holding)
		_exit(3);
	while (atomic_flag_test_and_set(&lock))
		;
	holding = 1;
	if (size == SPECIAL)
		size = target(size);
	if (size < sizeof heap && used + size + 32 < sizeof heap) {
		block = heap + used + 16;
		memcpy(block - 16, &size, sizeof size);
		used += (size + 31) & ~15UL;
	}
	holding = 0;
	atomic_flag_clear(&lock);
	return block;
}

void free(void *block)
{
}
void *calloc(size_t count, size_t size)
{
	return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
	size_t had = 0;
	char *block = malloc(size);
	if (old)
		memcpy(&had, (char *)old - 16, sizeof had);
	return block && old ? memcpy(block, old, had < size ? had : size) : block;
}

static void *worker(void *unused)
{
	for (int i = 0; i < 10; i++)
		returns += malloc(SPECIAL) != NULL;
	return NULL;
}

int main(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, worker, NULL))
		return 2;
	pthread_join(thread, NULL);
	printf("entries=%d returns=%d\n", entries, returns);
	return returns != 10;
}
